#include "checkpoint/encode/encoders.h"

#include <cstring>

#include "base/error.h"
#include "checkpoint/encode/mxfp4_block.h"

namespace halfbyte {
namespace {

/// `MatrixBand::decode_row`, with the formats that large checkpoints come in vectorised.
const float* decode(const MatrixBand& band, int row, std::vector<float>& buffer) {
    const MatrixShape& shape = band.shape;
    const int columns = shape.columns;
    const std::uint8_t* __restrict codes = &band.values[row * value_bytes(shape.format, columns)];
    buffer.resize(columns);
    float* __restrict values = buffer.data();

    const auto widen = [&](auto from_half) {
        for (int i = 0; i < columns; ++i) {
            std::uint16_t code = 0;
            std::memcpy(&code, codes + 2 * i, sizeof code);
            values[i] = from_half(code);
        }
    };
    if (shape.format == WeightFormat::bf16) {
        widen([](std::uint16_t code) { return from_bf16(code); });
    } else if (shape.format == WeightFormat::f16) {
        widen([](std::uint16_t code) { return from_f16(code); });
    } else if (shape.format == WeightFormat::fp8) {
        const float* scale = &band.scales[static_cast<std::size_t>(row) * shape.scales_per_row()];
        for (int first = 0; first < columns; first += shape.scale_columns) {
            const int end = std::min(columns, first + shape.scale_columns);
            const float factor = *scale++;
            for (int i = first; i < end; ++i) {
                values[i] = from_e4m3(codes[i]) * factor;
            }
        }
    } else {
        band.decode_row(row, buffer);
    }
    return values;
}

bool is_finite(const MatrixBand& band) {
    std::vector<float> buffer;
    std::int32_t largest = 0;
    for (int row = 0; row < band.shape.rows; ++row) {
        largest = std::max(largest,
                           largest_magnitude_bits(decode(band, row, buffer), band.shape.columns));
    }
    return std::isfinite(std::bit_cast<float>(largest));
}

void encode_mxfp4(const float* values, int columns, ScaleRule rule, std::uint8_t* __restrict pairs,
                  std::uint8_t* __restrict scale_codes) {
    // Scales first: apart from the codes, the blocks' long chains of dependent steps overlap.
    const int blocks = columns / kMxBlock;
    for (int block = 0; block < blocks; ++block) {
        const float* first = values + block * kMxBlock;
        scale_codes[block] = rule == ScaleRule::even
                                 ? even_scale_code(first)
                                 : least_error_scale_code(first, [](int /*i*/) { return 1.0F; });
    }
    for (int block = 0; block < blocks; ++block, values += kMxBlock, pairs += kMxBlock / 2) {
        const float inverse = inverse_scale(scale_codes[block]);
        for (int i = 0; i < kMxBlock / 2; ++i) {
            pairs[i] = stored_code(round_to_e2m1(values[2 * i] * inverse)) |
                       stored_code(round_to_e2m1(values[2 * i + 1] * inverse)) << 4;
        }
        // Quark raises the code only after rounding, which doubles a block that is below 2^-124.
        scale_codes[block] = std::max<int>(scale_codes[block], kLowestScaleCode);
    }
}

void encode_int8(const float* values, int columns, std::uint8_t* __restrict codes,
                 std::uint8_t* __restrict scale_codes) {
    constexpr float kRounder = 0x1.8p23F;  // the sum's low bits are the nearest integer

    for (; columns > 0; columns -= kMxBlock, values += kMxBlock, codes += kMxBlock) {
        const auto largest = std::bit_cast<float>(largest_magnitude_bits(values, kMxBlock));
        // Rounded up to BF16, so that no code passes 127.
        const auto exact = std::bit_cast<std::uint32_t>(std::max(largest / 127, 0x1p-126F));
        const std::uint16_t scale = (exact + 0xFFFF) >> 16;
        std::memcpy(scale_codes, &scale, sizeof scale);
        scale_codes += sizeof scale;

        const float inverse = 1 / from_bf16(scale);
        for (int i = 0; i < kMxBlock; ++i) {
            codes[i] = std::bit_cast<std::uint32_t>(values[i] * inverse + kRounder);
        }
    }
}

void encode_bf16(const float* values, int columns, std::uint8_t* __restrict codes) {
    for (int i = 0; i < columns; ++i) {
        const std::uint16_t code = to_bf16(values[i]);
        std::memcpy(codes + 2 * i, &code, sizeof code);
    }
}

void encode_fp8(const float* values, int columns, const float* scales,
                std::uint8_t* __restrict codes) {
    for (int first = 0; first < columns; first += kFp8Block) {
        const int end = std::min(columns, first + kFp8Block);
        const float scale = *scales++;
        for (int i = first; i < end; ++i) {
            codes[i] = to_e4m3(values[i] / scale);
        }
    }
}

void choose_fp8_scales(const MatrixBand& from, MatrixBand& to) {
    const std::size_t per_row = to.shape.scales_per_row();
    std::vector<float> buffer;
    std::vector<float> scales;
    for (int first = 0; first < from.shape.rows; first += kFp8Block) {
        const int end = std::min(from.shape.rows, first + kFp8Block);
        scales.assign(per_row, 0x1p-126F);
        for (int row = first; row < end; ++row) {
            const float* values = decode(from, row, buffer);
            for (int column = 0; column < from.shape.columns; column += kFp8Block) {
                const int count = std::min(kFp8Block, from.shape.columns - column);
                const auto largest =
                    std::bit_cast<float>(largest_magnitude_bits(values + column, count));
                float& scale = scales[column / kFp8Block];
                scale = std::max(scale, largest / kE4m3Max);
            }
        }
        for (int row = first; row < end; ++row) {
            std::ranges::copy(scales, &to.scales[row * per_row]);
        }
    }
}

void encode(const MatrixBand& from, ScaleRule rule, MatrixBand& to) {
    const WeightFormat format = to.shape.format;
    const int columns = to.shape.columns;
    if (format == WeightFormat::fp8) {
        choose_fp8_scales(from, to);
    }

    std::vector<float> buffer;
    for (int row = 0; row < from.shape.rows; ++row) {
        const float* values = decode(from, row, buffer);
        std::uint8_t* codes = &to.values[row * value_bytes(format, columns)];
        const std::size_t scale_byte = row * to.shape.scale_bytes_per_row();
        if (format == WeightFormat::mxfp4) {
            encode_mxfp4(values, columns, rule, codes, &to.scale_codes[scale_byte]);
        } else if (format == WeightFormat::int8) {
            encode_int8(values, columns, codes, &to.scale_codes[scale_byte]);
        } else if (format == WeightFormat::fp8) {
            encode_fp8(values, columns, &to.scales[scale_byte / sizeof(float)], codes);
        } else {
            ensure(format == WeightFormat::bf16, "the format has an encoder");
            encode_bf16(values, columns, codes);
        }
    }
}

#ifdef __x86_64__

// `flatten` inlines all that the function calls, which is so compiled for the wrapper's target.

template <auto Function, class... Args>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] auto on_avx512(Args... args) {
    return Function(args...);
}

template <auto Function, class... Args>
[[gnu::flatten, gnu::target("avx2")]] auto on_avx2(Args... args) {
    return Function(args...);
}

std::vector<Encoder> find_encoders() {
    using In = const MatrixBand&;
    std::vector<Encoder> usable;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        usable.push_back(
            {"avx512", on_avx512<is_finite, In>, on_avx512<encode, In, ScaleRule, MatrixBand&>});
    }
    if (__builtin_cpu_supports("avx2")) {
        usable.push_back(
            {"avx2", on_avx2<is_finite, In>, on_avx2<encode, In, ScaleRule, MatrixBand&>});
    }
    usable.push_back({"sse2", is_finite, encode});
    return usable;
}

#else

std::vector<Encoder> find_encoders() {
    return {{"neon", is_finite, encode}};
}

#endif

}  // namespace

const std::vector<Encoder>& usable_encoders() {
    static const std::vector<Encoder> usable = find_encoders();
    return usable;
}

}  // namespace halfbyte
