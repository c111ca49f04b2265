#include "device/gpu/emulator/amd_matrix.h"

#include "device/gpu/emulator/wave_models.h"

namespace halfbyte::gpu::isa {
namespace {

constexpr std::array kFnuzValues = byte_values(from_e4m3_fnuz);

// Lane 16g + r holds a run of row r of A and of column r of B, and rows 4g to 4g + 3 of column r of
// C.
template <class Registers>
void run_mfma_bf16(Lanes lanes) {
    using Operands = ProductOperands<Registers>;
    constexpr int kRun = sizeof(Registers) / 2;
    constexpr int kDepth = 4 * kRun;

    Matrices<kDepth, 16> matrices;
    for (int lane = 0; lane < 64; ++lane) {
        const Operands& own = of<Operands>(lanes, lane);
#pragma GCC unroll 8
        for (int e = 0; e < kRun; ++e) {
            const int k = kRun * (lane / 16) + e;
            matrices.set_a(lane % 16, k, from_bf16(element<16>(own.a, e)));
            matrices.b[lane % 16][k] = from_bf16(element<16>(own.b, e));
        }
    }
    for (int column = 0; column < 16; ++column) {
        const auto sums = kDepth == 32 ? matrices.add_products({}, column, 0, kDepth, 1)
                                       : matrices.add_products({}, column, kDepth - 1, kDepth, -1);
        for (int group = 0; group < 4; ++group) {
            of<Operands>(lanes, 16 * group + column).c += sums[group];
        }
    }
}

struct ScaledOperands {
    Words a;
    Word a_scale;
    std::array<Word, 8> b;
    Word b_scale;
    Float4 c;
};

// Lane 16g + r supplies the scales of block g. With FP8, its values are not that block's.
template <bool kFp4>
void run_mfma_scaled(Lanes lanes) {
    Matrices<128, 16> matrices;
    std::array<std::array<Float4, 4>, 4> a_scales = {};
    for (int lane = 0; lane < 64; ++lane) {
        const auto& own = of<ScaledOperands>(lanes, lane);
        const int row = lane % 16;
        const int group = lane / 16;
        a_scales[group][row / 4][row % 4] = from_e8m0(own.a_scale);
        for (int e = 0; e < 32; ++e) {
            matrices.set_a(row, 32 * group + e, kE2m1Values[element<4>(own.a, e)]);
            if constexpr (kFp4) {
                matrices.b[row][32 * group + e] = kE2m1Values[element<4>(own.b, e)];
            } else {
                matrices.b[row][16 * group + e % 16 + 64 * (e / 16)] =
                    kE4m3Values[element<8>(own.b, e)];
            }
        }
    }
    for (int column = 0; column < 16; ++column) {
        for (int turn = 0; turn < 4; ++turn) {
            const int block = kFp4 ? turn : 3 - turn;
            const auto sums = matrices.add_products({}, column, 32 * block, 32, 1);
            const float b_scale = from_e8m0(of<ScaledOperands>(lanes, 16 * block + column).b_scale);
            for (int group = 0; group < 4; ++group) {
                of<ScaledOperands>(lanes, 16 * group + column).c +=
                    sums[group] * a_scales[block][group] * b_scale;
            }
        }
    }
}

}  // namespace

Float4 widen_e4m3_fnuz(Word codes) {
    return widen(codes, kFnuzValues);
}

Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c) {
    return execute(run_mfma_bf16<Words>, ProductOperands<Words>{a, b, c}).c;
}

Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c) {
    return execute(run_mfma_bf16<decltype(a)>, ProductOperands<decltype(a)>{a, b, c}).c;
}

template <bool kFp4>
Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b, Word b_scale,
                            Float4 c, int a_byte) {
    a_scale >>= 8 * a_byte;
    const auto words = std::bit_cast<std::array<Word, 8>>(b);
    return execute(run_mfma_scaled<kFp4>, ScaledOperands{a, a_scale, words, b_scale, c}).c;
}

template Float4 mfma_scale_16x16x128<false>(Words, Word, const std::array<Words, 2>&, Word, Float4,
                                            int);
template Float4 mfma_scale_16x16x128<true>(Words, Word, const std::array<Words, 2>&, Word, Float4,
                                           int);

}  // namespace halfbyte::gpu::isa
