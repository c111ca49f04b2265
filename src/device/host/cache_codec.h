#pragma once

#include <cstddef>
#include <span>

#include "device/cache.h"

namespace halfbyte {

/// Rounds one vector into the bytes that a cache keeps for it.
void encode_vector(CacheFormat format, std::span<const float> values, std::byte* stored);

void decode_vector(CacheFormat format, const std::byte* stored, std::span<float> values);

}  // namespace halfbyte
