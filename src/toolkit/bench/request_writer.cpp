#include "toolkit/bench/request_writer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "toolkit/bench/dataset.h"
#include "toolkit/bench/dataset_prompt.h"
#include "toolkit/client/replies.h"

namespace halfbyte::bench {
namespace {

// Every vocabulary has these ids, and some keep their special tokens first.
constexpr int kFirstSafeId = 8;
constexpr int kSafeVocabSize = 256;

constexpr std::size_t kFewestWords = 16;

// Each is one token in the vocabulary of any large model.
constexpr std::string_view kCommonWords =
    "the of and to in is that it for on with as was at by be this from or have not are but they "
    "we you one all can will more when time new some other into people year way day man world life "
    "hand part place work week case point home water room money story fact book job word side kind "
    "head house friend power hour game line end law car city name team idea body back face level "
    "door art war party result change reason girl air good long great little old right big high "
    "small large next early young few bad same make take see come think look want give use find";

std::vector<std::string> id_spellings(const RequestOptions& options) {
    const std::optional<Tokenizer>& tokenizer = options.tokenizer;
    const int end =
        options.vocab_size.value_or(tokenizer ? tokenizer->vocab_size() : kSafeVocabSize);

    std::vector<std::string> spellings;
    for (TokenId id = tokenizer ? 0 : kFirstSafeId; id < end; ++id) {
        if (!tokenizer || (!tokenizer->bytes_of(id).empty() && !tokenizer->is_special(id))) {
            spellings.push_back(fmt::format("{},", id));
        }
    }
    return spellings;
}

std::vector<std::string> word_spellings(const RequestOptions& options) {
    std::vector<std::string> words;
    if (!options.tokenizer) {
        for (const std::string& word : split_list(kCommonWords, ' ')) {
            words.push_back(" " + word);
        }
        return words;
    }
    for (const TokenId id : whole_words(*options.tokenizer)) {
        words.emplace_back(options.tokenizer->bytes_of(id));
    }
    return words;
}

std::string shared_fields(const RequestOptions& options, const std::string& model) {
    Json fields = {{"model", model},
                   {"temperature", options.temperature},
                   {"ignore_eos", true},
                   {"skip_special_tokens", false},  // or some tokens would come with no text
                   {"stream_options", {{"include_usage", true}}}};
    if (!options.extra_body.empty()) {
        fields.merge_patch(parse_or_null(options.extra_body));
    }
    for (const char* name : {"prompt", "messages", "max_tokens", "stream", "n"}) {
        if (fields.contains(name)) {
            fail("--extra-body cannot set \"{}\", which the workload decides", name);
        }
    }
    fields["stream"] = true;
    const std::string text = to_text(fields);
    return text.substr(1, text.size() - 2);
}

}  // namespace

RequestWriter::RequestWriter(const RequestOptions& options, const std::string& model)
    : chat_(options.chat),
      text_(options.chat || options.text_prompts),
      fields_(shared_fields(options, model)),
      dataset_(options.dataset) {
    if (dataset_) {
        return;
    }
    spelling_ = text_ ? word_spellings(options) : id_spellings(options);
    if (spelling_.size() < kFewestWords) {
        fail("the vocabulary has only {} {} to make prompts of", spelling_.size(),
             text_ ? "whole words" : "tokens");
    }
}

std::string RequestWriter::prompt_json(const Request& request) const {
    if (dataset_) {
        const std::vector<TokenId> tokens = cut_prompt(*dataset_, request).tokens;
        return text_ ? Json(dataset_->tokenizer.decode(tokens, false)).dump()
                     : fmt::format("[{}]", fmt::join(tokens, ","));
    }
    std::string prompt;
    for (const TokenId index : request.tokens(static_cast<int>(spelling_.size()))) {
        prompt += spelling_[index];
    }
    if (text_) {
        return fmt::format(R"("{}")", prompt);
    }
    prompt.pop_back();
    return fmt::format("[{}]", prompt);
}

std::string RequestWriter::body(const Request& request) const {
    const std::string prompt =
        chat_ ? fmt::format(R"("messages":[{{"role":"user","content":{}}}])", prompt_json(request))
              : fmt::format(R"("prompt":{})", prompt_json(request));
    return fmt::format(R"({{{},"max_tokens":{},{}}})", fields_, request.output_len, prompt);
}

}  // namespace halfbyte::bench
