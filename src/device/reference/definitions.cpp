#include "device/reference/definitions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/host/cache_codec.h"
#include "device/host/functions.h"
#include "device/host/host_view.h"

namespace halfbyte::reference {
namespace {

void pool_row(const op::Pool& args, int row) {
    const RowContext context(args.batch, row);
    const int ratio = args.ratio();
    const int heads = args.values.shape.heads;
    const int width = args.output.width;

    std::vector<Vector> values;
    std::vector<Vector> gates;
    for (int head = 0; head < heads; ++head) {
        const int start = context.length() - (heads - head) * ratio;
        for (int token = 0; token < ratio && start >= args.batch.first_key; ++token) {
            const std::int64_t slot = context.slot(start + token);
            values.push_back(read_cached({&args.values, 1}, slot, head));
            gates.push_back(read_cached({&args.gates, 1}, slot, head));
            add_scaled(gates.back(), 1, at(args.bias, token).subspan(head * width));
        }
    }

    for (int column = 0; column < width; ++column) {
        Vector weights;
        for (const Vector& gate : gates) {
            weights.push_back(gate[column]);
        }
        softmax(weights);
        for (std::size_t token = 0; token < values.size(); ++token) {
            at(args.output, row)[column] += weights[token] * values[token][column];
        }
    }
}

}  // namespace

Vector copy_of(std::span<const float> values) {
    return {values.begin(), values.end()};
}

/// Sums in eight strands: one long chain would be slower and lose more to rounding.
float dot(std::span<const float> left, std::span<const float> right) {
    std::array<float, 8> strands{};
    for (std::size_t first = 0; first < left.size(); first += strands.size()) {
        for (std::size_t i = 0; i < strands.size(); ++i) {
            strands[i] += left[first + i] * right[first + i];
        }
    }
    return std::accumulate(strands.begin(), strands.end(), 0.0F);
}

void add_scaled(std::span<float> sum, float weight, std::span<const float> values) {
    for (std::size_t i = 0; i < sum.size(); ++i) {
        sum[i] += weight * values[i];
    }
}

float inverse_rms(std::span<const float> values, float epsilon) {
    return 1 / std::sqrt(dot(values, values) / static_cast<float>(values.size()) + epsilon);
}

Vector read_cached(std::span<const Cache> caches, std::int64_t slot, int head) {
    Vector values;
    for (const Cache& cache : caches) {
        values.resize(values.size() + cache.shape.width);
        decode_vector(cache.shape.format, at(cache, slot, head),
                      std::span(values).last(cache.shape.width));
    }
    return values;
}

void define(const op::Gate& args) {
    const auto function = args.function == op::GateFunction::silu ? silu : sigmoid;
    for (int row = 0; row < args.input.rows; ++row) {
        for (int head = 0; head < args.input.heads; ++head) {
            const auto input = at(args.input, row, head);
            const float scale = args.weight ? inverse_rms(input, args.epsilon) : 1;
            for (std::size_t i = 0; i < input.size(); ++i) {
                const float weight = args.weight ? at(args.weight, 0)[i] : 1;
                at(args.output, row, head)[i] =
                    input[i] * scale * weight * function(at(args.gates, row, head)[i]);
            }
        }
    }
}

void define(const op::Pool& args) {
    const Batch& batch = args.batch;
    for (int row = 0; row < batch.rows(); ++row) {
        std::ranges::fill(at(args.output, row), 0);
        const int keys = value_at(batch.positions, row) + 1 - batch.first_key;
        if (keys % args.ratio() == 0 && (!batch.read_only || value_at(batch.read_only, row) == 0)) {
            pool_row(args, row);
        }
    }
}

}  // namespace halfbyte::reference
