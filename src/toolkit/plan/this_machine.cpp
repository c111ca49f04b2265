// This machine is described by what its kernels really reach, so it needs no efficiency factors.

#include "base/system.h"
#include "device/trace/random_data.h"
#include "device/trace/work.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/random_matrix.h"
#include "toolkit/common/stopwatch.h"
#include "toolkit/plan/hardware.h"

namespace halfbyte::plan {
namespace {

constexpr int kProbeRows = 128;
constexpr int kProbeHeads = 64;
constexpr int kProbeKeys = 1024;
constexpr int kProbeLatent = 512;

/// The median rate of some runs, in multiply-adds a second.
template <class Op>
double rate_of(const Op& args, Backend& cpu) {
    const double multiply_adds = work_of(args, cpu).all_multiply_adds();
    std::vector<double> rates;
    for (const Stopwatch all; rates.size() < 5 || all.seconds() < 0.4;) {
        const Stopwatch one;
        cpu.run(args);
        rates.push_back(multiply_adds / one.seconds());
    }
    return median(rates);
}

Floats random_rows(int rows, int width, Backend& cpu) {
    return cpu.constant(random_values(static_cast<std::size_t>(rows) * width, 1), width);
}

double product_rate(WeightFormat format, Backend& cpu) {
    const MatrixShape shape = {format, 2048, 6144, format == WeightFormat::fp8 ? 128 : 0};
    return rate_of(op::Linear{random_rows(kProbeRows, shape.columns, cpu),
                              cpu.load(RandomMatrices(shape).next()),
                              {},
                              cpu.allocate<float>(kProbeRows, shape.rows)},
                   cpu);
}

double attention_rate(Backend& cpu) {
    constexpr int kRows = 16;
    const Ints positions = cpu.constant(counting(kRows, kProbeKeys - kRows), 1);
    const Ints zeros = cpu.constant(std::vector<std::int32_t>(kRows), 1);
    const CacheShape shape = {CacheFormat::fp8_e4m3, 1, kProbeLatent};
    const Cache cache = {cpu.allocate_bytes(kProbeKeys * shape.token_bytes()), shape};
    const auto heads = [&] {
        return random_rows(kRows, kProbeHeads * kProbeLatent, cpu).split_heads(kProbeHeads);
    };
    return rate_of(op::Attend{.batch = {positions, zeros, zeros, kProbeKeys},
                              .queries = heads(),
                              .keys = {&cache, 1},
                              .values = cache,
                              .output = heads()},
                   cpu);
}

}  // namespace

Hardware measure_this_machine(Backend& cpu, MachineLimits& limits) {
    cpu.reserve({kProbeKeys, kProbeKeys, kProbeHeads, kProbeLatent});
    const double read_bytes =
        median({limits.read_bandwidth(), limits.read_bandwidth(), limits.read_bandwidth()});

    Hardware machine = {
        .name = "local",
        .source = "measured just now on " + cpu.tuning_key(),
        .memory_bytes = static_cast<double>(available_memory()),
        .read_bytes = read_bytes,
        .fp4 = product_rate(WeightFormat::mxfp4, cpu),
        .fp8 = product_rate(WeightFormat::fp8, cpu),
        .bf16 = product_rate(WeightFormat::bf16, cpu),
        .fp32 = product_rate(WeightFormat::f32, cpu),
        .link_bytes = read_bytes,
    };
    machine.efficiency.attention = attention_rate(cpu) / machine.bf16;
    return machine;
}

}  // namespace halfbyte::plan
