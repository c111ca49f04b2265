#pragma once

#include <cstddef>
#include <string_view>

#include "device/tensor.h"

namespace halfbyte {

enum class CacheFormat { f32, bf16, fp8_e4m3 };

std::string_view name_of(CacheFormat format);

/// In the FP8 cache, this many values of a vector share one float32 scale.
inline constexpr int kCacheScaleWidth = 128;

/// What a cache keeps for one token: `heads` vectors, each followed by its scales if it has any.
struct CacheShape {
    CacheFormat format = CacheFormat::bf16;
    int heads = 1;
    int width = 0;

    std::size_t vector_bytes() const;
    std::size_t token_bytes() const { return heads * vector_bytes(); }
};

/// One kind of vector for every slot of the page pool. Slot = page * page size + place in page.
struct Cache {
    DeviceMemory* memory = nullptr;
    CacheShape shape;
    std::int64_t first_slot = 0;  // in `memory`, if it shares that with another cache
};

}  // namespace halfbyte
