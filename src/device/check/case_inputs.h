#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/numbers.h"
#include "device/backend.h"

namespace halfbyte {

/// Seeded inputs on a back end.
class CaseInputs {
public:
    static constexpr int kPageSize = 3;

    explicit CaseInputs(Backend& backend) : backend_(backend) {}

    Floats floats(int rows, int width, float size = 1) {
        std::vector<float> values(static_cast<std::size_t>(rows) * width);
        for (float& value : values) {
            value = uniform() * size;
        }
        return backend_.constant(values, width);
    }

    /// In the back end's own format. None rounds these, so none has an excuse to differ.
    Floats activations(int rows, int width, float size = 1) {
        std::vector<float> values(static_cast<std::size_t>(rows) * width);
        std::ranges::generate(values, [&] { return from_bf16(to_bf16(uniform() * size)); });
        return backend_.upload(values, backend_.allocate_activations(rows, width));
    }

    /// `count` different numbers below `bound`, in rising order.
    std::vector<std::int32_t> choose(int count, int bound) {
        std::vector<std::int32_t> numbers = shuffled(bound);
        numbers.resize(std::min(count, bound));
        std::ranges::sort(numbers);
        numbers.resize(count);
        return numbers;
    }

    StoredMatrix stored(WeightFormat format, int rows, int columns) {
        using enum WeightFormat;
        const int scale_columns = columns > 512 ? 128 : 64;
        MatrixBand band = {.shape = {format, rows, columns, format == fp8 ? scale_columns : 0}};
        band.values.resize(value_bytes(format, static_cast<std::size_t>(rows) * columns));
        const auto fill = [&](auto draw) {
            for (std::size_t i = 0; i < band.values.size(); i += sizeof draw()) {
                const auto code = draw();
                std::memcpy(&band.values[i], &code, sizeof code);
            }
        };
        const int scales = rows * band.shape.scales_per_row();
        if (format == f32) {
            fill([&] { return uniform() / 8; });
        } else if (format == bf16) {
            fill([&] { return to_bf16(uniform() / 8); });
        } else if (format == f16) {
            fill([&] { return static_cast<std::uint16_t>(random_() & 0xAFFF); });
        } else if (format == fp8) {
            fill([&] { return static_cast<std::uint8_t>(random_() % 127 | (random_() & 0x80)); });
            std::generate_n(std::back_inserter(band.scales), scales,
                            [&] { return (2 + uniform()) / 2000; });
        } else if (format == int8 || format == int4) {
            fill([&] { return static_cast<std::uint8_t>(random_()); });
            for (int i = 0; i < scales; ++i) {
                band.scale_codes.push_back(random_());
                band.scale_codes.push_back(format == int8 ? 0x3A : 0x3C);
            }
        } else if (format == nvfp4) {
            fill([&] { return static_cast<std::uint8_t>(random_()); });
            std::generate_n(std::back_inserter(band.scale_codes), scales,
                            [&] { return random_() % 24; });
            band.shape.tensor_scale = {1.1F, 1.7F};
        } else {
            fill([&] { return static_cast<std::uint8_t>(random_()); });
            std::generate_n(std::back_inserter(band.scale_codes), scales,
                            [&] { return 120 + random_() % 4; });
        }
        return StoredMatrix::in_memory("random", std::move(band));
    }

    const Matrix* matrix(WeightFormat format, int rows, int columns) {
        return backend_.load(stored(format, rows, columns));
    }

    /// Rows at these positions of one sequence, whose pages are scattered.
    Batch batch(const std::vector<std::int32_t>& positions) {
        const int pages = std::ranges::max(positions) / kPageSize + 1;
        std::vector<std::int32_t> tables = shuffled(pages);
        tables.insert(tables.begin(), -1);
        return {backend_.constant(positions, 1),
                backend_.constant(std::vector<std::int32_t>(positions.size(), 1), 1),
                backend_.constant(tables, 1), kPageSize};
    }

    /// FP8's scales are powers of two in `exact` vectors, so BF16 holds what is cached.
    enum class Vectors { random, exact, repeating };

    /// A cache with a vector at every position that the batch can see.
    Cache cache(const Batch& batch, const CacheShape& shape, Vectors vectors = Vectors::random) {
        std::vector<std::int32_t> positions((batch.page_tables.rows - 1) * kPageSize);
        std::iota(positions.begin(), positions.end(), 0);
        const int length = static_cast<int>(positions.size());
        const Batch whole = {backend_.constant(positions, 1),
                             backend_.constant(std::vector<std::int32_t>(length, 1), 1),
                             batch.page_tables, kPageSize};

        const int width = shape.heads * shape.width;
        std::vector<float> drawn(static_cast<std::size_t>(length) * width);
        std::ranges::generate(drawn, [&] { return uniform(); });
        for (std::size_t i = 0; vectors == Vectors::exact && i < drawn.size(); i += shape.width) {
            drawn[i] = std::copysign(kE4m3Max / (random_() % 2 == 0 ? 128 : 256), drawn[i]);
        }
        Floats values = backend_.constant(drawn, width).split_heads(shape.heads);
        values.row_stride = vectors == Vectors::repeating ? 0 : values.row_stride;
        const Cache cache = {backend_.allocate_bytes(shape.token_bytes() * length), shape};
        backend_.run(op::Store{whole, values, cache});
        return cache;
    }

private:
    float uniform() { return static_cast<float>(random_()) * 0x1p-31F - 1; }

    std::vector<std::int32_t> shuffled(int count) {
        std::vector<std::int32_t> numbers(count);
        std::iota(numbers.begin(), numbers.end(), 0);
        std::ranges::shuffle(numbers, random_);
        return numbers;
    }

    Backend& backend_;
    std::mt19937 random_{7};
};

/// The rows of several contiguous tensors side by side.
inline std::vector<float> side_by_side(Backend& backend, std::initializer_list<Floats> tensors) {
    std::vector<float> results;
    for (int row = 0; row < tensors.begin()->rows; ++row) {
        for (const Floats& tensor : tensors) {
            std::ranges::copy(backend.download(tensor.row_range(row, 1)),
                              std::back_inserter(results));
        }
    }
    return results;
}

/// On either side of where a kernel may cut the keys.
inline std::vector<std::int32_t> edge_positions() {
    return {0, 1, 14, 15, 16, 31, 32, 255, 256, 530};
}

inline std::vector<std::int32_t> prompt_positions() {
    std::vector<std::int32_t> positions(45);
    std::iota(positions.begin(), positions.end(), 240);
    return positions;
}

}  // namespace halfbyte
