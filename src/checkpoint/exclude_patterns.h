#pragma once

#include <span>
#include <string>
#include <string_view>

namespace halfbyte {

/// Whether an entry of a quantizer's exclude list names one of these tensors, by the rules of any
/// common engine: an exact name, a parent module, a run of whole name parts such as "mlp.gate", a
/// shell glob, or a regular expression after "re:". An invalid expression names nothing.
bool pattern_matches_any(const std::string& pattern,
                         std::span<const std::string_view> sorted_names);

}  // namespace halfbyte
