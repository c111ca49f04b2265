#pragma once

#include "server/anthropic/anthropic.h"
#include "server/api_fixture.h"
#include "server/fields/request_body.h"
#include "server/openai/openai.h"
#include "server/stream_folding.h"
#include "text/dialects/dialect.h"

namespace halfbyte {

/// A server with GLM-5.2's chat format, whose model speculates and says what it is told to.
class Agents : public Api {
protected:
    static constexpr const char* kSchema = R"({"type": "object", "properties": {
        "p": {"type": "string"}, "opt": {"type": "object"}, "n": {"type": "integer"}}})";

    Agents() : Api({.method = DraftMethod::mtp, .depth = 5, .rows = 10}) {
        use_template("models/tiny-glm/chat_template.jinja");
    }

    void use_template(const std::filesystem::path& file) {
        server.reset();
        chat_template = ChatTemplate::load(kTinyModel, file);
        model.served.markup = detect_markup(*chat_template);
        restart();
    }

    void say(std::string_view text) { model.executor.say(tiny_tokenizer().encode(text, false)); }

    /// The field `tools`, with the one tool "cat", as the API at `path` declares it.
    static std::string cat_tool(std::string_view path, std::string_view schema = kSchema) {
        if (path == kMessages) {
            return fmt::format(R"("tools": [{{"name": "cat", "input_schema": {}}}])", schema);
        }
        const std::string function = fmt::format(R"("name": "cat", "parameters": {})", schema);
        return fmt::format(R"("tools": [{{"type": "function", {}}}])",
                           path == kChat ? R"("function": {)" + function + "}" : function);
    }

    static std::string cat_call(std::string_view key, std::string_view value) {
        return fmt::format(
            "<tool_call>cat<arg_key>{}</arg_key><arg_value>{}</arg_value></tool_call>", key, value);
    }

    /// Asks twice, and expects the stream to say the same.
    Json ask_both_ways(std::string_view path, const std::string& fields) {
        get("/flush_cache");
        const Answer streamed =
            post(path, fields + R"(, "stream": true, "stream_options": {"include_usage": true})");
        // A stop string ends the answer before the engine has let go of the request.
        EXPECT_TRUE(eventually([&] { return model.engines.stats().running == 0; }));
        get("/flush_cache");
        Json whole = ask(path, fields);
        EXPECT_EQ(fold_stream(path, streamed.body), comparable(path, whole)) << fields;
        return whole;
    }

    Json chat_choice(const std::string& fields = R"("n": 1)") {
        return ask_both_ways(kChat, fields)["choices"][0];
    }

    /// What the model is given for a request.
    std::string prompt_of(std::string_view path, std::string_view fields) {
        return tiny_tokenizer().decode(read_call(path, fields).request.prompts.at(0), false);
    }

    Call read_call(std::string_view path, std::string_view fields) {
        RequestBody body(request(path, fields), options.limits);
        const auto read = path == kMessages    ? anthropic::read_messages
                          : path == kResponses ? openai::read_response
                                               : openai::read_chat;
        return read(body.root(), model.served, options.limits);
    }
};

}  // namespace halfbyte
