#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/shards.h"

namespace halfbyte {

/// Gives tensors the names that the makers of this `model_type` publish them under, where a tool
/// that saved them chose others. If any was renamed, so are the `exclude_patterns` that name them.
void restore_published_names(std::string_view model_type, FolderContents& contents,
                             std::vector<std::string>& exclude_patterns);

}  // namespace halfbyte
