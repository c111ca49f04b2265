#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <array>
#include <optional>
#include <string>

#include "base/json.h"
#include "server/server.h"
#include "support/client.h"
#include "support/errors.h"
#include "support/scripted_model.h"
#include "text/chat_template.h"

namespace halfbyte {

inline constexpr const char* kChat = "/v1/chat/completions";
inline constexpr const char* kCompletions = "/v1/completions";
inline constexpr std::array kGenerationPaths = {kChat, kCompletions, "/v1/responses",
                                                "/v1/messages", "/generate"};

/// The member that gives `text` to a generation route.
inline std::string input_for(std::string_view path, std::string_view text) {
    if (path == kCompletions || path == "/generate" || path == "/v1/responses") {
        const char* name =
            path == kCompletions ? "prompt" : (path == "/generate" ? "text" : "input");
        return fmt::format(R"("{}": "{}")", name, text);
    }
    return fmt::format(R"("messages": [{{"role": "user", "content": "{}"}}])", text);
}

/// A server on a scripted model.
class Api : public testing::Test {
protected:
    explicit Api(const Speculation& speculation = {})
        : model(std::make_unique<ScriptedExecutor>(speculation)) {
        restart();
    }

    void restart() {
        model.served.chat_template = chat_template ? &*chat_template : nullptr;
        server.emplace(options).serve(model.served);
    }

    /// A valid request for `path`, with `fields` (JSON, less its braces) added or put in place.
    static std::string request(std::string_view path, std::string_view fields) {
        Json body = Json::parse(path == kCompletions
                                    ? R"({"prompt": [1, 2, 3]})"
                                    : R"({"messages": [{"role": "user", "content": "hi"}]})");
        if (path.starts_with("/v1/messages")) {
            body["max_tokens"] = 1000;
        } else if (path == "/v1/responses") {
            body = {{"input", "hi"}};
        } else if (path == "/generate") {
            body = {{"text", "hi"}};
        }
        const Json given = Json::parse(fmt::format("{{{}}}", fields));
        if (path.ends_with("/tokenize") && given.contains("prompt")) {
            body.erase("messages");
        }
        body.update(given);
        return body.dump();
    }

    Answer get(std::string_view path, std::string_view headers = "") {
        return Client(server->port()).get(path, headers);
    }

    Answer post(std::string_view path, std::string_view fields, std::string_view headers = "") {
        return Client(server->port()).post(path, request(path, fields), headers);
    }

    Json ask(std::string_view path, std::string_view fields = "") {
        const Answer answer = post(path, fields);
        EXPECT_EQ(answer.status, 200) << answer.body;
        return Json::parse(answer.body);
    }

    /// The chunks before [DONE].
    Json stream(std::string_view path, const std::string& fields = R"("user": "x")") {
        std::vector<std::string> events = post(path, fields + R"(, "stream": true)").events();
        EXPECT_EQ(events.back(), "[DONE]");
        events.pop_back();
        Json chunks = Json::array();
        for (const std::string& event : events) {
            chunks.push_back(Json::parse(event));
        }
        return chunks;
    }

    double metric(std::string_view name, std::string_view headers = "") {
        const std::string text = get("/metrics", headers).body;
        const std::size_t line = text.find(fmt::format("\nsglang:{}{{", name));
        return std::stod(text.substr(text.find("} ", line) + 2));
    }

    ScriptedModel model;
    std::optional<ChatTemplate> chat_template = ChatTemplate::load(kTinyModel);
    ServerOptions options{.port = 0};
    std::optional<Server> server;
};

}  // namespace halfbyte
