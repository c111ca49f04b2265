#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

/// For the end of an error about `typed`: "; did you mean A or B?", naming the closest of `known`.
/// Empty if none is close.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known);

}  // namespace halfbyte
