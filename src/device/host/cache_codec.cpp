#include "device/host/cache_codec.h"

#include <cmath>
#include <cstring>

#include "base/numbers.h"

namespace halfbyte {
namespace {

template <class Value>
void put(std::byte* bytes, std::size_t index, Value value) {
    std::memcpy(bytes + index * sizeof value, &value, sizeof value);
}

template <class Value>
Value get(const std::byte* bytes, std::size_t index) {
    Value value{};
    std::memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

void encode_fp8(std::span<const float> values, std::byte* stored) {
    for (std::size_t first = 0; first < values.size(); first += kCacheScaleWidth) {
        const std::size_t end = std::min(first + kCacheScaleWidth, values.size());
        float largest = std::numeric_limits<float>::min() * kE4m3Max;
        bool finite = true;
        for (std::size_t i = first; i < end; ++i) {
            largest = std::max(largest, std::abs(values[i]));
            finite = finite && std::isfinite(values[i]);
        }

        // Fast decoders do not look for NaN codes, so the scale carries the fault to the logits.
        const float scale = finite ? largest / kE4m3Max : kNan;
        put(stored + values.size(), first / kCacheScaleWidth, scale);
        for (std::size_t i = first; i < end; ++i) {
            put(stored, i, to_e4m3(values[i] / scale));
        }
    }
}

}  // namespace

void encode_vector(CacheFormat format, std::span<const float> values, std::byte* stored) {
    switch (format) {
        case CacheFormat::f32:
            std::memcpy(stored, values.data(), values.size_bytes());
            break;
        case CacheFormat::bf16:
            for (std::size_t i = 0; i < values.size(); ++i) {
                put(stored, i, to_bf16(values[i]));
            }
            break;
        case CacheFormat::fp8_e4m3:
            encode_fp8(values, stored);
            break;
    }
}

void decode_vector(CacheFormat format, const std::byte* stored, std::span<float> values) {
    switch (format) {
        case CacheFormat::f32:
            std::memcpy(values.data(), stored, values.size_bytes());
            break;
        case CacheFormat::bf16:
            for (std::size_t i = 0; i < values.size(); ++i) {
                values[i] = from_bf16(get<std::uint16_t>(stored, i));
            }
            break;
        case CacheFormat::fp8_e4m3:
            for (std::size_t i = 0; i < values.size(); ++i) {
                values[i] = from_e4m3(get<std::uint8_t>(stored, i)) *
                            get<float>(stored + values.size(), i / kCacheScaleWidth);
            }
            break;
    }
}

}  // namespace halfbyte
