#pragma once

#include <filesystem>
#include <string_view>

#include "base/function_ref.h"
#include "base/json.h"

namespace halfbyte {

bool has_json_extension(const std::filesystem::path& path);

/// Takes objects one after another, so that lines, arrays and indented objects all read alike. If
/// the text is not `whole`, an object that it cuts short is passed over.
void for_each_json_object(std::string_view text, bool whole,
                          FunctionRef<void(const Json& object, int line)> visit);

}  // namespace halfbyte
