#pragma once

#include <cstdint>
#include <string>

#include "server/fields/field.h"
#include "server/reply.h"

/// The OpenAI API. A wrong request throws Error.
namespace halfbyte::openai {

Call read_chat(const Field& body, const ServedModel& model, const Limits& limits);
Call read_completion(const Field& body, const ServedModel& model, const Limits& limits);
Call read_response(const Field& body, const ServedModel& model, const Limits& limits);

/// `created` is in seconds since 1970.
std::string model_card(const ServedModel& model, std::int64_t created);
std::string model_list(const ServedModel& model, std::int64_t created);

HttpResponse error_response(const ApiError& error);

}  // namespace halfbyte::openai
