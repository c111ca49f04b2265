#pragma once

#include <cstdint>
#include <span>

namespace halfbyte {

/// Fills `chosen` with the indices of the highest scores, in rising order, in linear time. Ties go
/// to the lower index. There must be at least as many scores as places.
void choose_top(std::span<const float> scores, std::span<std::int32_t> chosen);

}  // namespace halfbyte
