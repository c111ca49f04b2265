#include "device/gpu/emulator/instructions.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace halfbyte::gpu::isa {
namespace {

using Lanes = std::span<void* const>;

template <class Operands>
Operands& of(Lanes lanes, std::size_t lane) {
    return *static_cast<Operands*>(lanes[lane]);
}

/// This lane's operands, once the whole wave has come and the instruction has run.
template <class Operands>
Operands execute(emulator::WaveInstruction instruction, Operands operands) {
    emulator::join_wave(instruction, &operands);
    return operands;
}

template <class Decode>
constexpr std::array<float, 256> byte_values(Decode decode) {
    std::array<float, 256> values = {};
    for (std::size_t code = 0; code < values.size(); ++code) {
        values[code] = decode(code);
    }
    return values;
}

constexpr std::array kE4m3Values = byte_values(from_e4m3);
constexpr std::array kFnuzValues = byte_values(from_e4m3_fnuz);

Float4 widen(Word codes, const std::array<float, 256>& values) {
    return Float4{values[codes & 0xFF], values[codes >> 8 & 0xFF], values[codes >> 16 & 0xFF],
                  values[codes >> 24]};
}

/// Elements fill a lane's registers from the low bits up.
template <int kBits, class Registers>
Word element(const Registers& words, int index) {
    return words[index * kBits / 32] >> (index * kBits % 32) & ((1U << kBits) - 1);
}

/// A is 16 x depth, and B is depth x columns.
template <int kDepth, int kColumns>
struct Matrices {
    using Column = std::array<Float4, 4>;

    void set_a(int row, int k, float value) { a[k][row / 4][row % 4] = value; }

    /// Adds the products of `count` values of k, from `first`, in steps of `stride`.
    Column add_products(Column sums, int column, int first, int count, int stride) const {
        for (int k = first; count > 0; --count, k += stride) {
            const float factor = b[column][k];
            sums = {sums[0] + a[k][0] * factor, sums[1] + a[k][1] * factor,
                    sums[2] + a[k][2] * factor, sums[3] + a[k][3] * factor};
        }
        return sums;
    }

    std::array<Column, kDepth> a;
    std::array<std::array<float, kDepth>, kColumns> b;
};

template <class A, class B = A>
struct ProductOperands {
    A a;
    B b;
    Float4 c;
};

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

using MmaOperands = ProductOperands<Words, std::array<Word, 2>>;

// Lane 4g + t holds pairs from k = 2t and k = 2t + 8: of A's rows g and g + 8, and of B's column g.
// It holds columns 2t and 2t + 1 of those rows of C.
void run_mma_bf16(Lanes lanes) {
    Matrices<16, 8> matrices;
    std::array<Matrices<16, 8>::Column, 8> columns;
    for (int lane = 0; lane < 32; ++lane) {
        const auto& own = of<MmaOperands>(lanes, lane);
        const int group = lane / 4;
        const int pair = 2 * (lane % 4);
#pragma GCC unroll 8
        for (int e = 0; e < 8; ++e) {
            matrices.set_a(group + 8 * (e / 2 % 2), pair + e % 2 + 8 * (e / 4),
                           from_bf16(element<16>(own.a, e)));
        }
#pragma GCC unroll 4
        for (int e = 0; e < 4; ++e) {
            const int row = group + 8 * (e / 2);
            matrices.b[group][pair + e % 2 + 8 * (e / 2)] = from_bf16(element<16>(own.b, e));
            columns[pair + e % 2][row / 4][row % 4] = own.c[e];
        }
    }
    for (int column = 0; column < 8; ++column) {
        const auto sums = matrices.add_products(columns[column], column, 0, 16, 1);
        for (int row = 0; row < 16; ++row) {
            of<MmaOperands>(lanes, 4 * (row % 8) + column / 2).c[2 * (row / 8) + column % 2] =
                sums[row / 4][row % 4];
        }
    }
}

void run_wgmma(Lanes lanes) {
    using emulator::RowProduct;
    const auto& first = of<RowProduct>(lanes, 0);
    Matrices<16, 1> matrices;
    for (int lane = 0; lane < 32; ++lane) {
#pragma GCC unroll 8
        for (int e = 0; e < 8; ++e) {
            matrices.set_a(lane / 4 + 8 * (e / 2 % 2), 2 * (lane % 4) + e % 2 + 8 * (e / 4),
                           from_bf16(element<16>(of<RowProduct>(lanes, lane).a, e)));
        }
    }
    for (int column = 0; column < 2 * std::ssize(first.sums); ++column) {
        const auto sum = [&](int row) -> float& {
            return of<RowProduct>(lanes, 4 * (row % 8) + column % 8 / 2)
                .sums[column / 8 * 4 + row / 8 * 2 + column % 2];
        };
        Matrices<16, 1>::Column sums = {};
#pragma GCC unroll 16
        for (int i = 0; i < 16; ++i) {
            const int piece = (2 * first.part + i / 8) ^ column % 8;
            matrices.b[0][i] = from_bf16(first.rows[64 * column + 8 * piece + i % 8]);
            sums[i / 4][i % 4] = first.adds ? sum(i) : 0;
        }
        sums = matrices.add_products(sums, 0, 0, 16, 1);
#pragma GCC unroll 16
        for (int row = 0; row < 16; ++row) {
            sum(row) = sums[row / 4][row % 4];
        }
    }
}

struct SwapOperands {
    Word value;
    int distance;
    Word result;
};

void run_swap(Lanes lanes) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        auto& own = of<SwapOperands>(lanes, lane);
        own.result = of<SwapOperands>(lanes, lane ^ own.distance).value;
    }
}

void run_ballot(Lanes lanes) {
    std::uint64_t votes = 0;
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        votes |= of<std::uint64_t>(lanes, lane) << lane;
    }
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        of<std::uint64_t>(lanes, lane) = votes;
    }
}

struct MatrixRows {
    const std::uint16_t* row;
    Words result;
};

template <bool kTransposed>
void run_load_matrices(Lanes lanes) {
    for (int lane = 0; lane < 32; ++lane) {
        for (int matrix = 0; matrix < 4; ++matrix) {
            const auto value = [&](int place) -> Word {
                const int row = kTransposed ? place : lane / 4;
                return of<MatrixRows>(lanes, 8 * matrix + row).row[kTransposed ? lane / 4 : place];
            };
            const int first = 2 * (lane % 4);
            of<MatrixRows>(lanes, lane).result[matrix] = value(first) | value(first + 1) << 16;
        }
    }
}

}  // namespace

template <bool kTransposed>
Words load_matrices(const void* row) {
    if (reinterpret_cast<std::uintptr_t>(row) % sizeof(Words) != 0) {
        emulator::fault("a row of a matrix in shared memory is not aligned");
    }
    const auto* values = static_cast<const std::uint16_t*>(row);
    return execute(run_load_matrices<kTransposed>, MatrixRows{values}).result;
}

template Words load_matrices<false>(const void*);
template Words load_matrices<true>(const void*);

void sync_wave() {
    emulator::join_wave([](Lanes /*lanes*/) {}, nullptr);
}

Word swap_lanes(Word value, int distance) {
    return execute(run_swap, SwapOperands{value, distance}).result;
}

std::uint64_t ballot(bool vote) {
    return execute<std::uint64_t>(run_ballot, vote ? 1 : 0);
}

void send_signal(Word* to, Word value) {
    std::atomic_ref(*to).store(value, std::memory_order_release);
}

Word read_signal(Word* from) {
    std::this_thread::yield();  // the other device may need this core
    return std::atomic_ref(*from).load(std::memory_order_acquire);
}

double seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

Float4 widen_e4m3(Word codes) {
    return widen(codes, kE4m3Values);
}

Float4 widen_e4m3_fnuz(Word codes) {
    return widen(codes, kFnuzValues);
}

Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c) {
    return execute(run_mfma_bf16<Words>, ProductOperands<Words>{a, b, c}).c;
}

Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c) {
    return execute(run_mfma_bf16<decltype(a)>, ProductOperands<decltype(a)>{a, b, c}).c;
}

Float4 mma_m16n8k16_bf16(Words a, std::array<Word, 2> b, Float4 c) {
    return execute(run_mma_bf16, MmaOperands{a, b, c}).c;
}

template <bool kFp4>
Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b, Word b_scale,
                            Float4 c) {
    const auto words = std::bit_cast<std::array<Word, 8>>(b);
    return execute(run_mfma_scaled<kFp4>, ScaledOperands{a, a_scale, words, b_scale, c}).c;
}

template Float4 mfma_scale_16x16x128<false>(Words, Word, const std::array<Words, 2>&, Word, Float4);
template Float4 mfma_scale_16x16x128<true>(Words, Word, const std::array<Words, 2>&, Word, Float4);

}  // namespace halfbyte::gpu::isa

void halfbyte::gpu::emulator::RowProduct::operator()() {
    join_wave(isa::run_wgmma, this);
}
