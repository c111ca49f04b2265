#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"
#include "toolkit/bench/dataset.h"
#include "toolkit/bench/workload.h"

namespace halfbyte::bench {

struct RequestOptions {
    bool chat = false;
    bool text_prompts = false;  // for completions; a chat's are always text
    std::optional<Tokenizer> tokenizer;
    std::optional<int> vocab_size;           // for ids without a tokenizer
    std::shared_ptr<const Dataset> dataset;  // or else prompts are random tokens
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
    /// As a JSON string, or a list of ids.
    std::string prompt_json(const Request& request) const;

    bool chat_;
    bool text_;
    std::string fields_;  // JSON members that every request has
    std::shared_ptr<const Dataset> dataset_;
    std::vector<std::string> spelling_;  // of each random token: " word" or "123,"
};

}  // namespace halfbyte::bench
