#include "toolkit/selftest/timed_inputs.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/counter_rng.h"
#include "base/format_bytes.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "device/trace/random_data.h"

namespace halfbyte {
namespace {

constexpr std::size_t kPooledValues = std::size_t{1} << 20;

// Asking what is free is slow, and many small inputs are made.
constexpr std::size_t kLargeInput = std::size_t{64} << 20;

int pages_of_each(const Sequences& sequences) {
    return divide_up(sequences.length(), Sequences::kPageSize);
}

/// Codes of numbers below 2, written directly since rounding so many would take minutes. BF16 holds
/// each exactly, so no back end has an excuse to rank the keys differently.
void draw_vectors(const CacheShape& shape, const CounterRng& random, std::span<std::byte> bytes) {
    const bool is_fp8 = shape.format == CacheFormat::fp8_e4m3;
    const std::uint64_t free = is_fp8 ? 0xBFBF'BFBF'BFBF'BFBF : 0x80FF'80FF'80FF'80FF;
    const std::uint64_t fixed = is_fp8 ? 0 : 0x3F00'3F00'3F00'3F00;
    for (std::size_t at = 0; at < bytes.size(); at += sizeof free) {
        const std::uint64_t codes = fixed | (random.bits(at) & free);
        std::memcpy(&bytes[at], &codes, sizeof codes);
    }

    const std::size_t vector_bytes = shape.vector_bytes();
    for (std::size_t first = 0; is_fp8 && first < bytes.size(); first += vector_bytes) {
        for (std::size_t at = first + shape.width; at < first + vector_bytes; at += sizeof(float)) {
            const float scale = random.bits(at + 1) % 2 == 0 ? 0.5F : 1;
            std::memcpy(&bytes[at], &scale, sizeof scale);
        }
    }
}

}  // namespace

DeviceMemory* TimedInputs::allocate(std::size_t bytes) {
    if (bytes >= kLargeInput && bytes > backend_.free_bytes()) {
        fail("a tensor of the case needs {}, but only {} is free", format_bytes(bytes),
             format_bytes(backend_.free_bytes()));
    }
    return backend_.allocate_bytes(bytes);
}

Floats TimedInputs::output(int width) {
    return {.memory = allocate(sizeof(float) * rows() * width),
            .rows = rows(),
            .width = width,
            .row_stride = width};
}

Floats TimedInputs::activation_output(int width) {
    const Encoding format = backend_.activation_format();
    return {.memory = allocate(std::size_t{1} * value_room(format) * rows() * width),
            .rows = rows(),
            .width = width,
            .row_stride = width,
            .format = format};
}

Floats TimedInputs::floats(int width, const std::function<float(float)>& change) {
    return filled(output(width), change);
}

Floats TimedInputs::activations(int width) {
    return filled(activation_output(width), [](float value) { return from_bf16(to_bf16(value)); });
}

Floats TimedInputs::filled(const Floats& tensor, const std::function<float(float)>& change) {
    // Each row is a stretch of these.
    static const std::vector<float> pool = random_values(kPooledValues, 0);

    const CounterRng random(tensors_++);
    const int width = tensor.width;
    std::vector<float> values(width);
    for (int i = 0; i < rows(); ++i) {
        std::copy_n(&pool[random.bits(rows_[i]) % (pool.size() - width)], width, values.begin());
        if (change) {
            std::ranges::transform(values, values.begin(), change);
        }
        backend_.upload(values, tensor.row_range(i, 1));
    }
    return tensor;
}

std::vector<int> TimedInputs::sequences_with_rows(const Sequences& sequences) const {
    std::vector<int> found(rows_.size());
    std::ranges::transform(rows_, found.begin(),
                           [&](int row) { return sequences.sequence_of(row); });
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

Batch TimedInputs::batch(const Sequences& sequences) {
    const std::vector<int> present = sequences_with_rows(sequences);
    const int pages = pages_of_each(sequences);
    std::vector<std::int32_t> tables = counting(static_cast<int>(present.size()) * pages);
    for (std::size_t i = 0; i < present.size(); ++i) {
        std::ranges::shuffle(std::span(tables).subspan(i * pages, pages), std::mt19937(present[i]));
    }

    const auto position_of = [&](int row) { return std::vector{sequences.position_of(row)}; };
    const auto first_page_of = [&](int row) {
        const auto place = std::ranges::lower_bound(present, sequences.sequence_of(row));
        return std::vector{static_cast<int>(place - present.begin()) * pages};
    };
    return {each_row<int>(1, position_of), each_row<int>(1, first_page_of),
            backend_.constant(tables, 1), Sequences::kPageSize};
}

Cache TimedInputs::cache(const Sequences& sequences, const CacheShape& shape) {
    const std::vector<int> present = sequences_with_rows(sequences);
    std::vector<std::byte> bytes(shape.token_bytes() * Sequences::kPageSize *
                                 pages_of_each(sequences));
    const auto width = static_cast<int>(bytes.size());
    const Tensor<std::byte> all = {.memory = allocate(present.size() * bytes.size()),
                                   .rows = static_cast<int>(present.size()),
                                   .width = width,
                                   .row_stride = width};

    const CounterRng random(tensors_++);
    for (int i = 0; i < all.rows; ++i) {
        draw_vectors(shape, random.fork(present[i]), bytes);
        backend_.upload(bytes, all.row_range(i, 1));
    }
    return {all.memory, shape};
}

}  // namespace halfbyte
