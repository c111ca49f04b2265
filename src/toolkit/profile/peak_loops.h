#pragma once

#include <cstdint>
#include <string_view>

#include "device/trace/work.h"

namespace halfbyte {

/// Multiplies and adds from registers alone, for a fraction of a millisecond.
struct PeakLoop {
    std::string_view instructions;
    std::int64_t (*run)() = nullptr;  // returns its multiply-adds
};

/// With the best instructions that the CPU kernels of this name may use. Where those have none
/// for BF16, it is multiplied as float32.
PeakLoop peak_loop(Arithmetic kind, std::string_view kernels);

}  // namespace halfbyte
