#pragma once

#include <string>

#include "server/field.h"
#include "server/reply.h"

/// SGLang's own routes. A wrong request throws ApiError.
namespace halfbyte::sglang {

Call read_generate(const Field& body, const ServedModel& model, const Limits& limits);

std::string server_info(const ServedModel& model);

}  // namespace halfbyte::sglang
