#include "toolkit/selftest/selftest.h"

#include <algorithm>
#include <cmath>

#include "device/reference/reference_backend.h"
#include "device/trace/random_data.h"

namespace halfbyte {
namespace {

// The reference would take minutes for more rows, so only a sample of them is checked.
constexpr int kMostRowsCheckedWhole = 128;
constexpr int kSampledRows = 32;

/// A sample has the first row, the last, and others at many places in a kernel's tiles.
std::vector<int> rows_to_check(int count) {
    if (count <= kMostRowsCheckedWhole) {
        return counting(count);
    }
    std::vector<int> rows = counting(kSampledRows);
    for (int& row : rows) {
        row = row * (count - 1) / (kSampledRows - 1);
    }
    return rows;
}

std::vector<float> results_of(const PreparedOp& call, std::span<const int> rows) {
    std::vector<float> results;
    for (const int row : rows) {
        std::ranges::copy(call.result(row), std::back_inserter(results));
    }
    return results;
}

/// The results of these rows, run without the others.
std::vector<float> run_apart(const TimedCase& timed_case, CaseDevice& device,
                             std::span<const int> rows) {
    const PreparedOp call = timed_case.prepare(device, rows);
    call.enqueue();
    return results_of(call, counting(static_cast<int>(rows.size())));
}

/// Of one call, among `copies` that each have memory of their own.
double time_in_turns(const TimedCase& timed_case, CaseDevice& device, const PreparedOp& first,
                     int copies, int rounds) {
    std::vector<PreparedOp> calls = {first};
    while (std::ssize(calls) < copies) {
        calls.push_back(timed_case.prepare(device, counting(timed_case.rows)));
    }
    const double seconds = device.time(rounds, [&] {
        for (const PreparedOp& call : calls) {
            call.enqueue();
        }
    });
    return seconds / copies;
}

}  // namespace

CaseResult Selftest::run(const OpCase& op_case) {
    CaseResult result = {.name = op_case.name, .rows = op_case.rows};
    try {
        const SelfCheck::Verdict verdict = check(op_case);
        result.error = verdict.error;
        result.tolerance = verdict.tolerance;
        result.failure = verdict.failure;
    } catch (const Error& error) {
        result.failure = error.what();
    }
    return result;
}

SelfCheck::Verdict Selftest::check(const OpCase& op_case) {
    // A GPU is kept, since which of its kernels have passed narrows down the suspects.
    if (!gpu_check_) {
        small_cases_device_ = setup_.open(nullptr);
        if (auto* gpu = dynamic_cast<GpuBackend*>(small_cases_device_.get())) {
            gpu_check_.emplace(*gpu);
        }
    }
    if (gpu_check_) {
        return gpu_check_->check(op_case);
    }

    small_cases_device_->reserve(kCaseLimits);
    const auto reference = make_reference_backend(setup_.activations);
    const double error = relative_error(op_case.prepare(*small_cases_device_)(0, op_case.rows),
                                        op_case.prepare(*reference)(0, op_case.rows));
    return {error, op_case.tolerance, excess_error(error, op_case.tolerance)};
}

CaseResult Selftest::run(const TimedCase& timed_case) {
    CaseResult result = {.name = timed_case.name,
                         .op = timed_case.op,
                         .rows = timed_case.rows,
                         .shape = timed_case.shape,
                         .tolerance = timed_case.tolerance};
    try {
        check_and_time(timed_case, result);
    } catch (const Error& error) {
        result.failure = error.what();
    }
    return result;
}

void Selftest::check_and_time(const TimedCase& timed_case, CaseResult& result) const {
    const std::vector<int> checked = rows_to_check(timed_case.rows);
    const std::vector<float> wanted = [&] {
        CaseDevice reference(make_reference_backend(setup_.activations));
        return run_apart(timed_case, reference, checked);
    }();

    std::size_t traffic = 0;
    CaseDevice device(setup_.open(&traffic));
    OpLimits limits = kCaseLimits;
    limits.context_length = timed_case.context_length;
    device.reserve(limits);

    const PreparedOp call = timed_case.prepare(device, counting(timed_case.rows));
    device.flush();
    traffic = 0;
    const Work work = device.run_and_count(call.enqueue);
    result.least_bytes = work.bytes;
    if (!setup_.peaks) {
        result.moved_bytes = traffic;
    }

    const std::vector<float> got = results_of(call, checked);
    result.error = relative_error(got, wanted);
    result.failure = excess_error(*result.error, timed_case.tolerance);
    if (!result.failure && timed_case.rows > 1 &&
        !ends_with_bits(got, run_apart(timed_case, device, std::span(checked).last(1)))) {
        result.failure = "a row alone has other bits than in company";
    }

    if (result.failure && device.gpu() != nullptr) {
        const gpu::KernelSet& launched = device.gpu()->device().counts().kernels;
        result.failure = fmt::format("{}: {}", gpu::any_of_kernels(launched), *result.failure);
    }
    if (!result.failure && setup_.peaks) {
        const auto copies = static_cast<int>(std::ceil(setup_.cold_bytes / work.bytes));
        result.seconds = time_in_turns(timed_case, device, call, copies, setup_.rounds);
        result.roofline_seconds = setup_.peaks->least_seconds(work);
    }
}

}  // namespace halfbyte
