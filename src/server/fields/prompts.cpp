#include "server/fields/prompts.h"

#include <nlohmann/json.hpp>

#include "engine/replicas.h"
#include "runtime/request.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {

void refuse_messages(const Field& body, std::string_view input) {
    if (const Field messages = body["messages"]; messages && !messages.json().empty()) {
        messages.refuse(fmt::format("cannot be used here, where only '{}' is read", input));
    }
}

std::vector<Field> split_batch(const Field& prompt, const Limits& limits) {
    const Json& value = prompt.json();
    if (!value.is_string() && !value.is_array()) {
        prompt.refuse("must be a string, an array of token ids, or an array of either");
    }
    if (value.is_string() || value.empty() || value.front().is_number()) {
        return {prompt};
    }
    const auto items = prompt.items({limits.prompts, "--max-prompts"});
    return {items.begin(), items.end()};
}

std::vector<std::vector<TokenId>> read_prompts(std::span<const Field> prompts,
                                               const ServedModel& model, bool add_special_tokens) {
    const Capacity& capacity = model.engines.capacity();
    std::vector<std::vector<TokenId>> lists;
    for (const Field& prompt : prompts) {
        const auto tokenize = [&](std::size_t at_most) {
            return model.tokenizer.encode(prompt.string(), add_special_tokens, "",
                                          prompt.requester(), at_most);
        };
        lists.push_back(prompt.is_string() ? tokenize_within_reason(model, prompt.name(), tokenize)
                                           : prompt.token_ids(capacity.vocab_size));
        if (std::ssize(lists.back()) > capacity.context_length) {
            break;  // `check_lengths` refuses it
        }
        // A format may keep a copy.
        prompt.spend(2 * lists.back().capacity() * sizeof(TokenId));
    }
    return lists;
}

void check_text_size(std::span<const std::vector<TokenId>> lists, const Tokenizer& tokenizer,
                     const Field& source, const Limits& limits) {
    std::size_t bytes = 0;
    for (const std::vector<TokenId>& ids : lists) {
        for (const TokenId id : ids) {
            bytes += tokenizer.bytes_of(id).size();
        }
    }
    if (bytes > limits.body_bytes) {
        source.refuse(
            fmt::format("would make {} bytes of text, over a body's limit of {} (--max-body-bytes)",
                        bytes, limits.body_bytes));
    }
    source.spend(4 * bytes);  // The bytes, and their text, in which a broken one becomes three.
}

}  // namespace halfbyte
