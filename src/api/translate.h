#pragma once

// From the public header's options to the program's own. Each throws Error for a wrong value.

#include <string>
#include <vector>

#include "halfbyte/halfbyte.h"
#include "runtime/loading/model_options.h"
#include "runtime/request.h"

namespace halfbyte {

ModelOptions to_model_options(const std::string& path, const LoadOptions& options);

GenerationRequest to_request(const ServedModel& model, const std::string& prompt,
                             const RequestOptions& options);
GenerationRequest to_request(const ServedModel& model, const std::vector<ChatMessage>& messages,
                             const RequestOptions& options);

}  // namespace halfbyte
