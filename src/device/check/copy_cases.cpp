// Copies of any width and from any column.

#include <bit>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

/// Taken as floats, these are subnormal or NaN, and no arithmetic would keep them all.
std::vector<float> copy_integers(Backend& backend, CaseInputs& /*make*/, int first, int count) {
    std::vector<float> values;
    for (const std::uint32_t bits : {7U, 0U, 248'319U, 0xFFFF'FFFFU, 0x8000'0000U, 0x7F80'0001U}) {
        values.push_back(std::bit_cast<float>(bits));
    }
    const Floats input = backend.constant(values, 1).row_range(first, count);
    const Floats output = backend.allocate<float>(count);
    backend.run(op::Sum{{&input, 1}, output});

    std::vector<float> halves;
    for (const float value : backend.download(output)) {
        const auto bits = std::bit_cast<std::uint32_t>(value);
        halves.insert(halves.end(),
                      {static_cast<float>(bits >> 16), static_cast<float>(bits & 0xFFFF)});
    }
    return halves;
}

std::vector<float> copy_odd_columns(Backend& backend, CaseInputs& make, int first, int count) {
    const Floats input =
        make.activations(kSmallCaseRows, 1100).row_range(first, count).columns(3, 1051);
    const Floats output = backend.allocate_activations(count, 1057);
    backend.run(op::Sum{{&input, 1}, output.columns(2, input.width)});
    return backend.download(output);
}

/// Several threads or blocks share each row. The first is aligned, and the second is not.
OpCase long_rows_case() {
    constexpr int kRows = 2;
    constexpr int kWidth = 70'001;
    const auto prepare = [](Backend& backend) -> RunRows {
        const Floats inputs = CaseInputs(backend).floats(kRows, kWidth);
        const Ints rows = backend.constant<std::int32_t>({0, 1}, 1);
        return [=, &backend](int first, int count) {
            const Floats gathered = backend.allocate<float>(count, kWidth);
            const Floats output = backend.allocate<float>(count, kWidth);
            backend.run(op::GatherRows{inputs, rows.row_range(first, count), gathered});
            backend.run(op::Sum{{&gathered, 1}, output});
            return backend.download(output);
        };
    };
    return {"copy long rows", kRows, 0, false, prepare};
}

}  // namespace

std::vector<OpCase> copy_cases() {
    return {small_case("copy integers", 0, copy_integers),
            small_case("copy odd columns", 0, copy_odd_columns), long_rows_case()};
}

}  // namespace halfbyte
