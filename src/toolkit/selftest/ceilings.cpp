#include <cmath>

#include "device/trace/device_clock.h"
#include "device/trace/random_data.h"
#include "toolkit/common/percentile.h"
#include "toolkit/selftest/selftest.h"

namespace halfbyte {
namespace {

/// The driver's own copy, which no graph of ours can hold. It is long enough to need none.
double time_gpu_copy(GpuBackend& gpu, const Floats& from, const Floats& to, int rounds) {
    const std::span values(gpu::address_of(from), from.rows * from.row_stride);
    const auto copy = [&] {
        gpu.flush();
        gpu.device().driver().copy(std::as_bytes(values),
                                   reinterpret_cast<std::byte*>(gpu::address_of(to)));
    };

    DeviceClock clock(gpu);
    std::vector<double> seconds(rounds);
    for (double& one : seconds) {
        copy();  // keeps the device busy while the host enqueues the rest
        clock.start();
        copy();
        clock.stop();
        one = clock.seconds();
    }
    return median(std::move(seconds));
}

/// Counts what is read and what is written.
double copied_bytes_a_second(CaseDevice& device, std::size_t bytes, int rounds) {
    constexpr int kWidth = 16'384;
    const std::vector<int> rows = counting(static_cast<int>(bytes / sizeof(float) / kWidth));
    TimedInputs make(device, rows);
    const Floats from = make.floats(kWidth);
    const Floats to = make.output(kWidth);

    const double seconds = device.gpu() != nullptr
                               ? time_gpu_copy(*device.gpu(), from, to, rounds)
                               : device.time(rounds, [&] { device.run(op::Sum{{&from, 1}, to}); });
    return 2.0 * sizeof(float) * from.rows * kWidth / seconds;
}

double operations_a_second(CaseDevice& device, int side, int rounds) {
    device.reserve(kCaseLimits);
    const PreparedOp product =
        timed_linear("", side, {WeightFormat::bf16, side, side}).prepare(device, counting(side));
    return 2.0 * side * side * side / device.time(rounds, product.enqueue);
}

}  // namespace

void measure_ceilings(const SelftestSetup& setup, const CeilingSizes& sizes,
                      const std::function<void(const Ceiling&)>& found) {
    const auto report = [&](std::string name, double value, const char* unit) {
        if (!std::isnormal(value)) {
            fail("{}: the device's clock stood still", name);
        }
        found({std::move(name), setup.peaks ? std::optional(value) : std::nullopt, unit});
    };
    CaseDevice device(setup.open(nullptr));

    report(fmt::format("copy of {} MiB", sizes.copied_bytes >> 20),
           copied_bytes_a_second(device, sizes.copied_bytes, setup.rounds) / 1e9, "GB/s");
    report(fmt::format("BF16 product {0}x{0}x{0}", sizes.product_side),
           operations_a_second(device, sizes.product_side, setup.rounds) / 1e12, "TFLOP/s");
    if (device.gpu() != nullptr) {
        const double seconds = device.time(setup.rounds, [&] {
            for (int i = 0; i < sizes.empty_kernels; ++i) {
                device.gpu()->device().launch(gpu::Kernel::idle, {}, gpu::Idle{});
            }
        });
        report(fmt::format("graph of {} empty kernels", sizes.empty_kernels), 1e6 * seconds, "us");
    }
}

}  // namespace halfbyte
