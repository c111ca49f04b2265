#pragma once

// MXFP4, NVFP4 and int8 weights times int8 activations. A block of a panel is the words of codes
// for each lane of two vectors, then each of the block's scales for every lane.

#include "backends/cpu/kernels/int8_block.h"

namespace halfbyte {
namespace {

/// The parts of a format whose codes are E2M1.
template <class Simd, int Groups>
struct Fp4Codes {
    using Ints = Simd::Ints;
    using Block = Int8Block<Groups>;

    static constexpr int kGroups = Groups;
    static constexpr int kCodeBytes = kBlock / 2;
    static constexpr int kGroupWords = 8 / Groups;

    HB_INLINE static void fill(Block& block, const Ints* rounded, float largest) {
        HB_UNROLL
        for (int half = 0; half < 2; ++half) {
            const Bytes16 bytes = Simd::narrow(rounded + half * 16 / Simd::kLanes);
            store(block.words + 4 * half, __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5,
                                                                  7, 8, 10, 12, 14, 9, 11, 13, 15));
        }
        HB_UNROLL
        for (int group = 0; group < Groups; ++group) {
            std::int32_t words[8] = {};
            __builtin_memcpy(words, block.words + group * kGroupWords, 4 * kGroupWords);
            block.starts[group] = Simd::offset_correction(words);
        }
        block.scale = largest / 254;
    }

    HB_INLINE static void unpack(const std::byte* codes, Ints* weights) {
        HB_UNROLL
        for (int word = 0; word < 4; ++word) {
            const auto packed = load<Ints>(codes + word * sizeof(Ints));
            weights[2 * word] = Simd::unsigned_weights(packed & 0x0F0F0F0F);
            weights[2 * word + 1] = Simd::unsigned_weights((packed >> 4) & 0x0F0F0F0F);
        }
    }

    HB_INLINE static Ints dot(const Ints* weights, const Block& block, int group) {
        const int first = group * kGroupWords;
        return Simd::template offset_dot<kGroupWords>(weights + first, block.words + first,
                                                      block.starts[group]);
    }
};

template <class Simd>
struct Mxfp4Weights : Fp4Codes<Simd, 1> {
    static constexpr int kScaleBytes = 1;

    HB_INLINE static auto read_scales(const Panel& /*panel*/, const std::byte* codes) {
        return bits_as<typename Simd::Floats>(Simd::widen_bytes(codes) << 23);
    }
};

template <class Simd>
struct Nvfp4Weights : Fp4Codes<Simd, 2> {
    static constexpr int kScaleBytes = 1;

    HB_INLINE static auto read_scales(const Panel& panel, const std::byte* codes) {
        return Simd::e4m3_over_256(codes) * (256 * panel.tensor_scale);
    }
};

template <class Simd>
struct Int8Weights {
    using Ints = Simd::Ints;
    using Block = Int8Block<1>;

    static constexpr int kGroups = 1;
    static constexpr int kCodeBytes = kBlock;
    static constexpr int kScaleBytes = 2;

    HB_INLINE static void fill(Block& block, const Ints* rounded, float largest) {
        store(block.words, Simd::narrow(rounded));
        store(block.words + 4, Simd::narrow(rounded + 16 / Simd::kLanes));
        Ints sums = {};
        HB_UNROLL
        for (int i = 0; i < kBlock / Simd::kLanes; ++i) {
            sums += rounded[i] << 24 >> 24;  // a NaN leaves anything in the higher bits
        }
        block.starts[0] = -kInt8Offset * fold(sums, kAdd);
        block.scale = largest / 127;
    }

    HB_INLINE static void unpack(const std::byte* codes, Ints* weights) {
        HB_UNROLL
        for (int word = 0; word < 8; ++word) {
            weights[word] = load<Ints>(codes + word * sizeof(Ints));
        }
    }

    HB_INLINE static Ints dot(const Ints* weights, const Block& block, int /*group*/) {
        return Simd::int8_dot(weights, block);
    }

    HB_INLINE static auto read_scales(const Panel& /*panel*/, const std::byte* codes) {
        return bits_as<typename Simd::Floats>(Simd::widen_halves(codes) << 16);
    }
};

template <class Simd, class Format>
void prepare_int8(const float* row, int columns, std::byte* blocks, std::size_t stride) {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    constexpr int kVectors = kBlock / Simd::kLanes;

    for (; columns > 0; columns -= kBlock, row += kBlock, blocks += stride) {
        // Compared as integers, a NaN is the largest magnitude and so reaches the scale.
        Ints magnitudes = splat<Ints>(bits_as<std::int32_t>(0x1p-100F));
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            magnitudes = larger(magnitudes, load<Ints>(row + i * Simd::kLanes) & 0x7FFFFFFF);
        }
        const auto largest = bits_as<float>(fold(magnitudes, kLarger));

        Ints rounded[kVectors];
        HB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
            const Floats scaled = load<Floats>(row + i * Simd::kLanes) * (127 / largest);
            rounded[i] = bits_as<Ints>(scaled + kRounder) - bits_as<std::int32_t>(kRounder);
        }
        Format::fill(*reinterpret_cast<Format::Block*>(blocks), rounded, largest);
    }
}

/// Unpacks as many of a block's weights as the registers hold, then passes every row by them. So
/// one loop serves any number of rows, and unpacking is shared by all.
template <class Simd, class Format>
HB_INLINE void multiply_block(const Panel& panel, const std::byte* codes,
                              const std::byte* scale_codes, const typename Format::Block* blocks,
                              int rows, float* out) {
    using Floats = Simd::Floats;
    constexpr int kHeld = Simd::kHeldVectors;
    constexpr int kGroups = Format::kGroups;

    typename Simd::Ints weights[kHeld][8];
    Floats scales[kHeld][kGroups];
    HB_UNROLL
    for (int held = 0; held < kHeld; ++held) {
        Format::unpack(codes + held * Simd::kLanes * Format::kCodeBytes, weights[held]);
        HB_UNROLL
        for (int group = 0; group < kGroups; ++group) {
            scales[held][group] = Format::read_scales(
                panel, scale_codes + (2 * group + held) * Simd::kLanes * Format::kScaleBytes);
        }
    }

    for (int row = 0; row < rows; ++row, out += 2 * Simd::kLanes) {
        const auto scale = splat<Floats>(blocks[row].scale);
        Floats sums[kHeld];
        HB_UNROLL
        for (int held = 0; held < kHeld; ++held) {
            sums[held] = load<Floats>(out + held * Simd::kLanes);
            HB_UNROLL
            for (int group = 0; group < kGroups; ++group) {
                const auto dots = Format::dot(weights[held], blocks[row], group);
                sums[held] = Simd::fma(__builtin_convertvector(dots, Floats),
                                       scales[held][group] * scale, sums[held]);
            }
        }
        HB_UNROLL
        for (int held = 0; held < kHeld; ++held) {
            store(out + held * Simd::kLanes, sums[held]);
        }
    }
}

template <class Simd, class Format>
void multiply_blocks(const Panel& panel, const std::byte* tile, int rows, float* out) {
    constexpr int kWidth = 2 * Simd::kLanes;
    constexpr int kCodeBytes = kWidth * Format::kCodeBytes;
    constexpr int kBlockBytes = kCodeBytes + kWidth * Format::kGroups * Format::kScaleBytes;

    for (int i = 0; i < 2 * rows; ++i) {
        store(out + i * Simd::kLanes, typename Simd::Floats{});
    }
    const std::byte* weights = panel.data;
    const auto* blocks = reinterpret_cast<const Format::Block*>(tile);
    for (int left = panel.columns; left > 0; left -= kBlock) {
        prefetch_ahead<kBlockBytes>(weights);
        HB_UNROLL
        for (int lane = 0; lane < kWidth; lane += Simd::kHeldVectors * Simd::kLanes) {
            multiply_block<Simd, Format>(panel, weights + lane * Format::kCodeBytes,
                                         weights + kCodeBytes + lane * Format::kScaleBytes, blocks,
                                         rows, out + lane);
        }
        weights += kBlockBytes;
        blocks += rows;
    }
}

template <class Simd, class Format>
constexpr ProductKernel kBlockProduct = {kMaxTileRows, sizeof(typename Format::Block),
                                         prepare_int8<Simd, Format>, multiply_blocks<Simd, Format>};

}  // namespace
}  // namespace halfbyte
