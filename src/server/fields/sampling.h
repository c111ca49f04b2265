#pragma once

// The fields for sampling and stopping, which all the protocols share.

#include <string>
#include <vector>

#include "runtime/request.h"
#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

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

}  // namespace halfbyte
