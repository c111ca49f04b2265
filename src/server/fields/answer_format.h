#pragma once

// The fields that ask for structured output.

#include <optional>

#include "runtime/served_model.h"
#include "server/fields/field.h"
#include "text/grammar/output_rules.h"

namespace halfbyte {

/// What `response_format`, or SGLang's `json_schema` or `regex`, demands of the answer.
AnswerRules read_answer_rules(const Field& body);

/// An object with a `type` and, if that is "json_schema", the schema in `schema`.
void read_answer_format(const Field& format, const Field& schema, AnswerRules& rules);

/// Those demands, on an output that has neither reasoning nor calls. Nothing if there are none.
std::optional<OutputRules> plain_text_rules(const Field& body, const ServedModel& model);

}  // namespace halfbyte
