#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/fields/field.h"
#include "server/reply.h"

/// Anthropic's Messages API. A wrong request throws Error.
namespace halfbyte::anthropic {

Call read_messages(const Field& body, const ServedModel& model, const Limits& limits);
std::string count_tokens(const Field& body, const ServedModel& model, const Limits& limits);

std::unique_ptr<ReplyFormat> make_format(std::string model_name, const Limits& limits,
                                         std::size_t prompt_tokens,
                                         std::vector<std::string> warnings);

HttpResponse error_response(const ApiError& error);

}  // namespace halfbyte::anthropic
