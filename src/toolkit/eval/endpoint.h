#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "toolkit/client/api_client.h"
#include "toolkit/client/server_info.h"
#include "toolkit/eval/result_file.h"

namespace halfbyte::eval {

// The names in a server's identity.
inline constexpr const char* kBaseUrl = "base-url";
inline constexpr const char* kServerStarted = "server-started";

struct Decoding {
    double temperature = 0;
    std::optional<double> top_p;
    std::optional<int> max_tokens;
    std::uint64_t seed = 0;
    std::string extra_body;  // a JSON object that is merged into every request
};

/// Throws unless `text` is a JSON object. Returns it in one spelling.
std::string parse_extra_body(const std::string& text);

struct Query {
    std::string prompt;
    bool chat = true;
    std::vector<std::string> stop;
    Decoding decoding;
};

struct Response {
    std::string text;  // of a chat, what follows the reasoning
    bool truncated = false;
    int prompt_tokens = 0;  // 0 if the server does not say
    int completion_tokens = 0;

    std::string failure;  // such as "HTTP 500"; empty if there is a text
    std::string detail;   // the server's own words, which may quote the prompt
};

/// A model behind an OpenAI-compatible API.
class Endpoint {
public:
    /// Asks the server for its models. With no name, it must have only one.
    Endpoint(ApiOptions options, const std::string& model);

    const std::string& model() const { return model_.name; }
    std::optional<int> context_length() const { return model_.context_length; }
    ApiClient& client() { return client_; }

    /// What tells this server from another, as far as it shows.
    Settings identity() const;

    /// `ApiClient::poll` calls `on_response`, and throws if no query could ever succeed.
    void send(const Query& query, std::function<void(Response)> on_response);

    /// By generating one token, which every server can do. 0 if it reports no usage.
    int count_chat_tokens(const std::string& message, Decoding decoding);

    /// Throws if the server has stopped answering.
    void check_alive();

private:
    std::string request_body(const Query& query) const;
    Response read_reply(const ApiReply& reply, bool chat) const;

    ApiClient client_;
    ListedModel model_;
};

}  // namespace halfbyte::eval
