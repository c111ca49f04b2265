#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "runtime/generation.h"
#include "server/field.h"
#include "server/request_limits.h"

namespace halfbyte::openai {

/// The fields that chats and completions share: all but prompts, lengths and log-probabilities.
GenerationRequest read_shared_fields(const Field& body, const ServedModel& model,
                                     const Limits& limits);

/// What `response_format`, or SGLang's `json_schema` or `regex`, demands of the answer.
AnswerRules read_answer_rules(const Field& body);

/// An object with a `type` and, if that is "json_schema", the schema in `schema`.
void read_answer_format(const Field& format, const Field& schema, AnswerRules& rules);

/// Those demands, on an output that has neither reasoning nor calls. Nothing if there are none.
std::optional<OutputRules> plain_text_rules(const Field& body, const ServedModel& model);

/// A string or a list.
std::vector<std::string> read_stop_strings(const Field& field, const Limits& limits);

/// For a protocol whose answer has room for one choice and no log-probabilities.
GenerationRequest read_single_choice_fields(const Field& body, const ServedModel& model,
                                            const Limits& limits);

/// One field for each prompt: a string or an array of ids.
std::vector<Field> split_batch(const Field& prompt, const Limits& limits);

std::vector<std::vector<TokenId>> read_prompts(std::span<const Field> prompts,
                                               const ServedModel& model, bool add_special_tokens);

/// A prompt is tokenized only this far, so a refusal has the exact count unless it is far too long.
std::size_t most_tokens_counted(const ServedModel& model);

/// For a prompt that has more than those.
[[noreturn]] void refuse_uncounted(const Field& prompt, const ServedModel& model);

/// Refuses ids whose text would be larger than a body may be: one token can spell a great deal.
/// Otherwise it charges the text to `source`.
void check_text_size(std::span<const std::vector<TokenId>> lists, const Tokenizer& tokenizer,
                     const Field& source, const Limits& limits);

/// `max_completion_tokens` if it is given, else `max_tokens`.
Field max_tokens_field(const Field& body);

/// Refuses a prompt that is empty, or that leaves no room for the output.
void check_lengths(const GenerationRequest& request, const ServedModel& model, const Field& prompt,
                   const Field& max_tokens);

/// These members would change the answer, unless they ask for nothing.
void refuse_unless_empty(const Field& body, std::initializer_list<const char*> names);

[[noreturn]] void refuse_unsupported(const Field& field, std::string_view what = "");

/// For an object whose `type` is not supported.
[[noreturn]] void refuse_type(const Field& object);

}  // namespace halfbyte::openai
