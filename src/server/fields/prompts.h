#pragma once

// Raw prompts, as text or as token ids.

#include <span>
#include <string_view>
#include <vector>

#include "runtime/served_model.h"
#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

/// For a request whose input is in another field, so that a chat would go unread.
void refuse_messages(const Field& body, std::string_view input);

/// One field for each prompt: a string or an array of ids.
std::vector<Field> split_batch(const Field& prompt, const Limits& limits);

std::vector<std::vector<TokenId>> read_prompts(std::span<const Field> prompts,
                                               const ServedModel& model, bool add_special_tokens);

/// Refuses ids whose text would be larger than a body may be: one token can spell a great deal.
/// Otherwise it charges the text to `source`.
void check_text_size(std::span<const std::vector<TokenId>> lists, const Tokenizer& tokenizer,
                     const Field& source, const Limits& limits);

}  // namespace halfbyte
