#include "toolkit/profile/profiler.h"

#include <algorithm>
#include <utility>

#include "base/progress.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/stopwatch.h"
#include "toolkit/profile/steal_watch.h"

namespace halfbyte {
namespace {

// Measuring the limits empties the caches, which must not be most of what a short step then meets.
constexpr double kSampleSeconds = 0.05;

std::unique_ptr<Backend> timed(std::unique_ptr<Backend> device, TimingBackend*& timer) {
    auto backend = std::make_unique<TimingBackend>(std::move(device));
    timer = backend.get();
    return backend;
}

OpProfile& line_for(const OpProfile& call, std::vector<OpProfile>& ops) {
    const auto found = std::ranges::find_if(
        ops, [&](const OpProfile& op) { return op.name == call.name && op.rows == call.rows; });
    return found != ops.end() ? *found : ops.emplace_back(OpProfile{call.name, call.rows});
}

/// Applies `combine` to each field of works or of limits.
template <class Figures, class Combine>
Figures field_by_field(const Combine& combine) {
    Figures result = {.bytes = combine([](const Figures& one) { return one.bytes; })};
    for (const Arithmetic kind : kArithmetics) {
        result.multiply_adds[kind] =
            combine([kind](const Figures& one) { return one.multiply_adds[kind]; });
    }
    return result;
}

/// Every round of a workload has the same ops in the same order.
StepProfile median_of(const std::vector<StepProfile>& rounds) {
    StepProfile result = rounds.front();
    result.host_seconds = median(rounds, &StepProfile::host_seconds);
    if (result.gpu) {
        for (const auto field :
             {&GpuStep::gpu_seconds, &GpuStep::host_seconds, &GpuStep::seconds}) {
            (*result.gpu).*field =
                median(rounds, [&](const StepProfile& round) { return (*round.gpu).*field; });
        }
    }
    result.limits = field_by_field<Peaks>([&](const auto& field) {
        return median(rounds, [&](const StepProfile& round) { return field(round.limits); });
    });

    for (std::size_t i = 0; i < result.ops.size(); ++i) {
        const auto typical = [&](const auto& figure) {
            return median(rounds, [&](const StepProfile& round) { return figure(round.ops[i]); });
        };
        OpProfile& op = result.ops[i];
        op.seconds = typical([](const OpProfile& one) { return one.seconds; });
        op.work = field_by_field<Work>([&](const auto& field) {
            return typical([&](const OpProfile& one) { return field(one.work); });
        });

        // The limits drift, so each round's time is set against that round's.
        op.least_seconds = op.seconds * typical([](const OpProfile& one) {
                               return one.seconds > 0 ? one.least_seconds / one.seconds : 0;
                           });
    }
    std::ranges::stable_sort(result.ops, std::greater{}, &OpProfile::seconds);
    return result;
}

}  // namespace

OpProfile StepProfile::total() const {
    OpProfile sum = {.name = gpu ? "All ops" : "The step",
                     .rows = workload.streams * workload.stream_rows(),
                     .seconds = host_seconds};
    for (const OpProfile& op : ops) {
        sum.add(op);
    }
    return sum;
}

Profiler::Profiler(const ModelConfig& config, const Checkpoint& checkpoint,
                   std::unique_ptr<Backend> device, const SizingOptions& sizing, Sampling sampling)
    : runner_(config, checkpoint, timed(std::move(device), timer_), sizing),
      sampling_(std::move(sampling)) {
    // A first step shows where the caches are. The MTP layer stores nothing at position 0.
    time_steps({.rows = std::min(2, runner_.capacity().context_length)}, 0);
    timer_->fill_caches();
}

StepPlan Profiler::next_plan(const Workload& workload) {
    return plan_of(workload, runner_.capacity(), sampling_, steps_++);
}

/// Follows a step of the same workload, whose page tables are still on the device.
GpuStep Profiler::time_gpu_step(const Workload& workload) {
    StepPlan plan = next_plan(workload);
    for (PlanEntry& entry : plan.entries) {
        entry.kept_pages = static_cast<int>(std::exchange(entry.pages, {}).size());
        std::ranges::fill(entry.windows, WindowPatch{});
    }
    const std::int64_t graphs_before = timer_->launch_counts()->graphs;
    GpuStep step;
    step.gpu_seconds = timer_->time_whole([&] {
        const Stopwatch stopwatch;
        runner_.start(plan);
        step.host_seconds = stopwatch.seconds();
        runner_.finish();
        step.seconds = stopwatch.seconds();
    });
    step.graphs = static_cast<int>(timer_->launch_counts()->graphs - graphs_before);
    return step;
}

StepProfile Profiler::time_steps(const Workload& workload, double seconds) {
    StepProfile profile = {workload};
    int steps = 0;
    for (const Stopwatch stopwatch; steps == 0 || stopwatch.seconds() < seconds; ++steps) {
        const StepOutput output = runner_.run(next_plan(workload));
        const TimingBackend::Taken taken = timer_->take_calls();

        double host_seconds = output.seconds - taken.own_seconds;
        for (const OpProfile& call : taken.calls) {
            line_for(call, profile.ops).add(call);
            host_seconds -= call.seconds;
        }
        profile.host_seconds += std::max(host_seconds, 0.0);
    }

    profile.host_seconds /= steps;
    if (timer_->launch_counts()) {
        profile.host_seconds = 0;  // which was mostly the clocks' launches
        profile.gpu = time_gpu_step(workload);
    }
    for (OpProfile& op : profile.ops) {
        op.calls /= steps;
        op.launches /= steps;
        op.seconds /= steps;
        op.work = field_by_field<Work>([&](const auto& field) { return field(op.work) / steps; });
    }
    return profile;
}

std::vector<StepProfile> Profiler::profile(std::span<const Workload> workloads, int rounds,
                                           const std::function<Peaks()>& measure_limits) {
    Progress progress("Profiling", (rounds + 1) * workloads.size(), "samples");
    for (const Workload& workload : workloads) {
        time_steps(workload, 0);  // to warm up
        progress.add(1);
    }

    std::vector<std::vector<StepProfile>> samples(workloads.size());
    Peaks after = measure_limits();
    const auto take_sample = [&](const Workload& workload) {
        const Peaks before = after;
        StepProfile sample = time_steps(workload, kSampleSeconds);
        after = measure_limits();
        sample.limits = field_by_field<Peaks>(
            [&](const auto& field) { return (field(before) + field(after)) / 2; });
        for (OpProfile& op : sample.ops) {
            op.least_seconds = sample.limits.least_seconds(op.work);
        }
        return sample;
    };
    for (int round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < workloads.size(); ++i) {
            const StealWatch watch;
            samples[i].push_back(take_sample(workloads[i]));
            if (watch.was_disturbed()) {
                samples[i].back() = take_sample(workloads[i]);
            }
            progress.add(1);
        }
    }

    std::vector<StepProfile> profiles(samples.size());
    std::ranges::transform(samples, profiles.begin(), median_of);
    return profiles;
}

}  // namespace halfbyte
