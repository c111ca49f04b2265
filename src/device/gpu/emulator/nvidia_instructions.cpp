#include "device/gpu/emulator/nvidia_instructions.h"

#include "device/gpu/emulator/wave_models.h"

namespace halfbyte::gpu::isa {
namespace {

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

using DueProducts = std::vector<emulator::RowProduct>;

void run_wgmma(Lanes lanes, std::size_t index) {
    const auto of_lane = [&](int lane) -> auto& { return of<DueProducts>(lanes, lane)[index]; };
    const emulator::RowProduct& first = of_lane(0);
    const std::ptrdiff_t columns = 2 * std::ssize(first.sums);
    const std::uint16_t* slab = first.rows + first.part / 4 * 64 * columns;

    Matrices<16, 1> matrices;
    for (int lane = 0; lane < 32; ++lane) {
#pragma GCC unroll 8
        for (int e = 0; e < 8; ++e) {
            matrices.set_a(lane / 4 + 8 * (e / 2 % 2), 2 * (lane % 4) + e % 2 + 8 * (e / 4),
                           from_bf16(element<16>(of_lane(lane).a, e)));
        }
    }
    for (int column = 0; column < columns; ++column) {
        const auto sum = [&](int row) -> float& {
            return of_lane(4 * (row % 8) + column % 8 / 2)
                .sums[column / 8 * 4 + row / 8 * 2 + column % 2];
        };
        Matrices<16, 1>::Column sums = {};
#pragma GCC unroll 16
        for (int i = 0; i < 16; ++i) {
            const int piece = (first.part % 4 * 2 + i / 8) ^ column % 8;
            matrices.b[0][i] = from_bf16(slab[64 * column + 8 * piece + i % 8]);
            sums[i / 4][i % 4] = first.adds ? sum(i) : 0;
        }
        sums = matrices.add_products(sums, 0, 0, 16, 1);
#pragma GCC unroll 16
        for (int row = 0; row < 16; ++row) {
            sum(row) = sums[row / 4][row % 4];
        }
    }
}

void run_due_products(Lanes lanes) {
    for (std::size_t index = 0; index < of<DueProducts>(lanes, 0).size(); ++index) {
        run_wgmma(lanes, index);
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

Float4 mma_m16n8k16_bf16(Words a, std::array<Word, 2> b, Float4 c) {
    return execute(run_mma_bf16, MmaOperands{a, b, c}).c;
}

void start_product(const emulator::RowProduct& product) {
    emulator::RowProducts& products = emulator::in_flight().products;
    if (reinterpret_cast<std::uintptr_t>(product.rows) % 1024 != 0) {
        emulator::fault("swizzled rows are not aligned");
    }
    if (!products.has_begun) {
        emulator::fault("a product lacks the fence for its registers");
    }
    if (products.lacks_proxy_fence) {
        emulator::fault("a product lacks the fence for what was written to shared memory");
    }
    products.started.start(product);
}

void finish_products(int groups_left) {
    DueProducts due = emulator::in_flight().products.started.take(groups_left);
    emulator::join_wave(run_due_products, &due);
}

}  // namespace halfbyte::gpu::isa
