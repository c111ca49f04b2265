#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/workload.h"
#include "text/tokenizer.h"

namespace halfbyte::bench {

struct RequestOptions {
    bool chat = false;
    bool text_prompts = false;  // for completions; a chat's are always text
    std::optional<Tokenizer> tokenizer;
    std::optional<int> vocab_size;  // for ids without a tokenizer
    double temperature = 0;
    std::string extra_body;  // a JSON object that is merged into every request
};

/// Words a workload's requests for an OpenAI-compatible server.
class RequestWriter {
public:
    RequestWriter(const RequestOptions& options, const std::string& model);

    std::string_view route() const { return chat_ ? "/chat/completions" : "/completions"; }
    bool sends_ids() const { return !text_; }

    std::string body(const Request& request) const;

private:
    bool chat_;
    bool text_;
    std::string fields_;                 // JSON members that every request has
    std::vector<std::string> spelling_;  // of each token that prompts use: " word" or "123,"
};

}  // namespace halfbyte::bench
