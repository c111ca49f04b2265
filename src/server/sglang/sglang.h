#pragma once

#include <string>

#include "server/fields/field.h"
#include "server/reply.h"

/// SGLang's own routes. A wrong request throws Error.
namespace halfbyte::sglang {

Call read_generate(const Field& body, const ServedModel& model, const Limits& limits);

/// One token, to show that the engine still runs.
Call probe(const ServedModel& model);

// Each returns JSON.

std::string server_info(const ServedModel& model);
std::string model_info(const ServedModel& model);
std::string load_list(const ServedModel& model);
std::string load_report(const ServedModel& model);

/// Empties the prefix cache of all that running requests do not hold.
std::string flush_cache(const ServedModel& model);

}  // namespace halfbyte::sglang
