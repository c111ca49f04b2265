#pragma once

#include <string>

#include "runtime/served_model.h"
#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

// The routes that use the tokenizer and the template, but not the model. Each returns JSON.

std::string answer_tokenize(const Field& body, const ServedModel& model, const Limits& limits);
std::string answer_detokenize(const Field& body, const ServedModel& model, const Limits& limits);
std::string answer_apply_template(const Field& body, const ServedModel& model,
                                  const Limits& limits);
std::string answer_tokenizer_info(const ServedModel& model);

}  // namespace halfbyte
