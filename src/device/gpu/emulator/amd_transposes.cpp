#include "device/gpu/emulator/amd_transposes.h"

#include "device/gpu/emulator/wave_models.h"

namespace halfbyte::gpu::isa {
namespace {

using TransposedWords = std::array<Word, 2>;

template <int kBits>
void run_read_transposed(Lanes lanes) {
    constexpr int kHeld = 64 / kBits;
    for (int first = 0; first < 64; first += 16) {
        std::array<Word, 32> matrix = {};
        for (int i = 0; i < 32; ++i) {
            matrix[i] = of<TransposedWords>(lanes, first + i / 2)[i % 2];
        }
        for (int column = 0; column < 16; ++column) {
            TransposedWords result = {};
            for (int row = 0; row < kHeld; ++row) {
                result[row * kBits / 32] |= element<kBits>(matrix, 16 * row + column)
                                            << (row * kBits % 32);
            }
            of<TransposedWords>(lanes, first + column) = result;
        }
    }
}

void run_maximum_of_column(Lanes lanes) {
    for (int column = 0; column < 16; ++column) {
        float largest = of<float>(lanes, column);
        for (int lane = column; lane < 64; lane += 16) {
            largest = maximum(largest, of<float>(lanes, lane));
        }
        for (int lane = column; lane < 64; lane += 16) {
            of<float>(lanes, lane) = largest;
        }
    }
}

}  // namespace

template <int kBits>
std::array<Word, 2> read_transposed(const void* from) {
    if (reinterpret_cast<std::uintptr_t>(from) % sizeof(TransposedWords) != 0) {
        emulator::fault("a transposing read of shared memory is not aligned");
    }
    TransposedWords words = {};
    std::memcpy(words.data(), from, sizeof words);
    return execute(run_read_transposed<kBits>, words);
}

template std::array<Word, 2> read_transposed<8>(const void*);
template std::array<Word, 2> read_transposed<16>(const void*);

float maximum_of_column(float value) {
    return execute(run_maximum_of_column, value);
}

}  // namespace halfbyte::gpu::isa
