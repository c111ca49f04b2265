#include "device/cache.h"

#include <array>

#include "base/numbers.h"
#include "base/rounding.h"

namespace halfbyte {

std::string_view name_of(CacheFormat format) {
    constexpr std::array kNames = {"f32", "bf16", "fp8_e4m3"};
    return kNames.at(static_cast<std::size_t>(format));
}

std::size_t CacheShape::vector_bytes() const {
    if (format == CacheFormat::fp8_e4m3) {
        return width + sizeof(float) * divide_up(width, kCacheScaleWidth);
    }
    return width * (format == CacheFormat::f32 ? sizeof(float) : sizeof(std::uint16_t));
}

}  // namespace halfbyte
