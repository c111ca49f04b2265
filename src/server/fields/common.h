#pragma once

// The fields that the protocols share, other than those of a chat.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/request.h"
#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

// Sampling and stopping

/// All but prompts, lengths and log-probabilities.
GenerationRequest read_shared_fields(const Field& body, const ServedModel& model,
                                     const Limits& limits);

/// For a protocol whose answer has room for one choice and no log-probabilities.
GenerationRequest read_single_choice_fields(const Field& body, const ServedModel& model,
                                            const Limits& limits);

/// A string or a list.
std::vector<std::string> read_stop_strings(const Field& field, const Limits& limits);

/// 0 if it is absent.
int read_top_logprobs(const Field& field, const Limits& limits);

/// `max_completion_tokens` if it is given, else `max_tokens`.
Field max_tokens_field(const Field& body);

// Raw prompts, as text or as token ids

/// One field for each prompt: a string or an array of ids.
std::vector<Field> split_batch(const Field& prompt, const Limits& limits);

std::vector<std::vector<TokenId>> read_prompts(std::span<const Field> prompts,
                                               const ServedModel& model, bool add_special_tokens);

/// Refuses ids whose text would be larger than a body may be: one token can spell a great deal.
/// Otherwise it charges the text to `source`.
void check_text_size(std::span<const std::vector<TokenId>> lists, const Tokenizer& tokenizer,
                     const Field& source, const Limits& limits);

// Structured output

/// What `response_format`, or SGLang's `json_schema` or `regex`, demands of the answer.
AnswerRules read_answer_rules(const Field& body);

/// An object with a `type` and, if that is "json_schema", the schema in `schema`.
void read_answer_format(const Field& format, const Field& schema, AnswerRules& rules);

/// Those demands, on an output that has neither reasoning nor calls. Nothing if there are none.
std::optional<OutputRules> plain_text_rules(const Field& body, const ServedModel& model);

// The prefix cache

/// One for each prompt. Two are equal only if the tenant, `cache_salt` and `extra_key` all are.
std::vector<std::string> read_cache_scopes(const Field& body, std::string_view tenant,
                                           std::size_t prompts, const Limits& limits);

}  // namespace halfbyte
