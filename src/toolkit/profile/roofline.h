#pragma once

#include <string>

#include "device/gpu/kernel.h"
#include "device/trace/work.h"

namespace halfbyte {

/// A device's peaks, and where they come from.
struct Roofline {
    Peaks peaks;
    std::string source;
};

/// Dense rates, in multiply-adds: 4-bit weights, BF16, and float32, which a GPU narrows to BF16.
inline Roofline published_roofline(gpu::Chip chip) {
    switch (chip) {
        case gpu::Chip::gfx950:
            return {{8e12, {{2.5e15, 1.25e15, 1.25e15}}}, "the MI355X's data sheet"};
        case gpu::Chip::gfx942:
            return {{5.3e12, {{6.5e14, 6.5e14, 6.5e14}}}, "the MI300X's data sheet"};
        default:
            return {{3.35e12, {{4.95e14, 4.95e14, 4.95e14}}}, "the H100 SXM's data sheet"};
    }
}

}  // namespace halfbyte
