#include "toolkit/bench/answer_stream.h"

#include <fmt/core.h>

#include "base/json_fields.h"
#include "base/strings.h"
#include "toolkit/client/replies.h"

namespace halfbyte::bench {
namespace {

constexpr std::size_t kLongestLine = 16 << 20;

/// A chunk that only names the role comes before any token has been made.
bool has_output(const Json& choice) {
    const auto filled = [](const Json& value) {
        return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
    };
    const Json& delta = member(choice, "delta");
    return filled(member(choice, "text")) || filled(member(delta, "content")) ||
           filled(member(delta, "reasoning_content")) || filled(member(delta, "reasoning")) ||
           filled(member(delta, "tool_calls"));
}

}  // namespace

void AnswerStream::feed(std::string_view bytes, double now) {
    for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
        line_ += bytes.substr(0, end);
        read_line(line_, now);
        line_.clear();
        bytes.remove_prefix(end + 1);
    }
    if (line_.size() < kLongestLine) {
        line_ += bytes;
    }
}

void AnswerStream::read_line(std::string_view line, double now) {
    if (line.starts_with("error:")) {  // llama.cpp's form
        answer_.timing.failure = "An error in the stream";
        answer_.detail = server_message(line.substr(6));
    } else if (line.starts_with("data:")) {
        read_chunk(trimmed(line.substr(5)), now);
    }
}

void AnswerStream::read_chunk(std::string_view data, double now) {
    if (data.empty() || data == "[DONE]") {
        done_ = done_ || !data.empty();
        return;
    }
    Timing& timing = answer_.timing;
    const Json chunk = parse_or_null(data);
    if (!chunk.is_object() || !member(chunk, "error").is_null()) {
        timing.failure = chunk.is_object() ? "An error in the stream" : "A chunk is not JSON";
        answer_.detail = server_message(data);
        return;
    }

    if (const Json& usage = member(chunk, "usage");
        member(usage, "completion_tokens").is_number()) {
        answer_.has_usage = true;
        timing.input_tokens = count_of(member(usage, "prompt_tokens"));
        timing.output_tokens = count_of(member(usage, "completion_tokens"));
        const Json& cached = member(member(usage, "prompt_tokens_details"), "cached_tokens");
        timing.cached_tokens = cached.is_number() ? std::optional(count_of(cached)) : std::nullopt;
    }

    const Json& choices = member(chunk, "choices");
    if (!choices.is_array() || choices.empty()) {
        return;
    }
    first_choice_ = first_choice_.value_or(now);
    timing.end = now;
    if (const Json& reason = member(choices[0], "finish_reason"); reason.is_string()) {
        finish_reason_ = text_of(reason);
    }
    if (has_output(choices[0])) {
        if (last_text_) {
            timing.gaps.push_back(static_cast<float>(now - *last_text_));
        } else {
            timing.first_token = now;
        }
        last_text_ = now;
    }
}

std::string AnswerStream::failure(const ApiReply& reply) const {
    if (reply.status != 200) {
        return reply.status == 0 ? reply.body : fmt::format("HTTP {}", reply.status);
    }
    if (!answer_.timing.failure.empty()) {
        return answer_.timing.failure;
    }
    if (!first_choice_) {
        return "The reply is not a stream of completions";
    }
    if (finish_reason_ == "abort" || finish_reason_ == "error") {
        return "The server gave the request up";
    }
    if (finish_reason_.empty() && !done_) {
        return "The stream was cut short";
    }
    if (!answer_.has_usage && finish_reason_ != "length") {
        return "The server reported no usage";
    }
    return "";
}

Answer AnswerStream::finish(const ApiReply& reply, double now) {
    read_line(line_, now);

    Timing& timing = answer_.timing;
    timing.failure = failure(reply);
    if (!timing.failure.empty()) {
        timing.end = now;
        if (reply.status != 0 && reply.status != 200) {
            answer_.detail = server_message(reply.body);
        }
        return std::move(answer_);
    }
    if (!last_text_) {  // only special tokens, or parts of a character
        timing.first_token = *first_choice_;
    }
    if (!answer_.has_usage) {
        timing.input_tokens = input_len_;
        timing.output_tokens = output_len_;
    }
    return std::move(answer_);
}

}  // namespace halfbyte::bench
