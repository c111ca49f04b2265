#pragma once

#include <cstddef>

namespace halfbyte::fuzz {

/// The most bytes that the heap has held since the last call, counted from any origin. Without a
/// sanitizer's hooks it is what the heap holds now.
std::ptrdiff_t take_heap_peak();

}  // namespace halfbyte::fuzz
