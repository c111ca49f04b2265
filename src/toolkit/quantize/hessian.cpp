#include "toolkit/quantize/hessian.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/rounding.h"

namespace halfbyte {
namespace {

constexpr int kTaskRows = 2 * kBlock;
constexpr int kTaskColumns = 4 * kBlock;

/// What to add to the diagonal. Errors that are steered by the correlations of one text grow on
/// another, so there is always some; more from few inputs, whose correlations are mostly noise.
std::vector<float> damping_for(const std::vector<float>& sorted_diagonal, std::size_t count) {
    const float share =
        0.2F + 0.2F * static_cast<float>(sorted_diagonal.size()) / static_cast<float>(count);

    // The median, since a few columns can be thousands of times larger than the rest.
    const float typical = std::max(
        {sorted_diagonal[sorted_diagonal.size() / 2], sorted_diagonal.back() * 1e-12F, 1e-30F});
    std::vector<float> damping(sorted_diagonal.size());
    std::ranges::transform(sorted_diagonal, damping.begin(),
                           [&](float own) { return share * (own + typical); });
    return damping;
}

/// Cholesky's factor R of `square` + diag(damping) = R^T R, in place above the diagonal.
void factor(FloatGrid& square, const std::vector<float>& damping, const Compute& compute) {
    const int size = square.rows();
    FloatGrid above(kBlock, size);  // minus the columns over a block of rows, transposed
    std::array<float, kBlock> pivots{};

    for (int first = 0; first < size; first += kBlock) {
        const auto transpose = [&](int row) {
            for (int i = 0; i < kBlock; ++i) {
                above[i][row] = -square[row][first + i];
            }
        };
        // The block on the diagonal also finds the pivots, which the rest of its rows need.
        const auto solve = [&](int column, int width) {
            add_product(compute.kernels, above.view(0, kBlock), square.view(0, first, column),
                        width, square.view(first, kBlock, column));
            for (int i = 0; i < kBlock; ++i) {
                const int row = first + i;
                add_product(compute.kernels, above.view(i, 1, first), square.view(first, i, column),
                            width, square.view(row, 1, column));
                if (column == first) {
                    // But for rounding, what is left of the diagonal is not negative.
                    pivots[i] = std::sqrt(std::max(square[row][row], 0.0F) + damping[row]);
                }
                for (float& value : square[row].subspan(column, width)) {
                    value /= pivots[i];
                }
                if (column == first) {
                    square[row][row] = pivots[i];
                    transpose(row);
                }
            }
        };

        compute.pool.run(first / kBlock, [&](int task, int /*thread*/) {
            for (int i = 0; i < kBlock; ++i) {
                transpose(task * kBlock + i);
            }
        });
        solve(first, kBlock);
        compute.pool.run(divide_up(size - first - kBlock, kTaskColumns),
                         [&](int task, int /*thread*/) {
                             const int column = first + kBlock + task * kTaskColumns;
                             solve(column, std::min(kTaskColumns, size - column));
                         });
    }
}

}  // namespace

void Hessian::add(std::span<const float> inputs, std::span<const float> weights) {
    const int width = sums_.columns();
    const int count = static_cast<int>(weights.size());
    count_ += count;

    FloatGrid rows(count, width);
    compute_.pool.run(count, [&](int row, int /*thread*/) {
        std::ranges::transform(inputs.subspan(static_cast<std::size_t>(row) * width, width),
                               rows[row].begin(),
                               [weight = weights[row]](float value) { return value * weight; });
    });
    compute_.pool.run(divide_up(width, kTaskRows), [&](int task, int /*thread*/) {
        const int first = task * kTaskRows;
        FloatGrid columns(std::min(kTaskRows, width - first), count);
        for (int row = 0; row < count; ++row) {
            for (int i = 0; i < columns.rows(); ++i) {
                columns[i][row] = rows[row][first + i];
            }
        }
        add_product(compute_.kernels, columns.view(0, columns.rows()), rows.view(0, count, first),
                    width - first, sums_.view(first, columns.rows(), first));
    });
}

bool Hessian::is_finite() const {
    float trace = 0;
    for (int i = 0; i < sums_.rows(); ++i) {
        trace += sums_[i][i];
    }
    return std::isfinite(trace);
}

ErrorModel Hessian::into_error_model() && {
    const FloatGrid sums = std::move(sums_);
    const int size = sums.rows();
    ErrorModel model = {std::vector<float>(size), std::vector<int>(size), FloatGrid(size, size)};
    std::vector<int>& order = model.order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int column) { return sums[column][column]; });

    compute_.pool.run(size, [&](int i, int /*thread*/) {
        for (int j = i; j < size; ++j) {
            model.carry[i][j] = sums[std::min(order[i], order[j])][std::max(order[i], order[j])];
        }
    });
    std::vector<float> diagonal(size);
    for (int i = 0; i < size; ++i) {
        diagonal[i] = model.carry[i][i];
    }
    const std::vector<float> damping = damping_for(diagonal, count_);
    factor(model.carry, damping, compute_);

    compute_.pool.run(size, [&](int i, int /*thread*/) {
        const float pivot = model.carry[i][i];
        model.importance[order[i]] = pivot * pivot;
        for (float& value : model.carry[i].subspan(i)) {
            value /= pivot;
        }
    });
    return model;
}

}  // namespace halfbyte
