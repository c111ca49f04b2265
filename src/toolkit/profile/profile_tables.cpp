#include <algorithm>
#include <array>

#include "toolkit/profile/profile_result.h"

namespace halfbyte {
namespace {

constexpr std::string_view kLine = "{:<42} {:>5} {:>5}{} {:>9} {:>6} {:>6} {:>7} {:>9} {:>7}  {}";

template <class... Cells>
std::string line(const Cells&... cells) {
    std::string text = fmt::format(kLine, cells...);
    return text.erase(text.find_last_not_of(' ') + 1) + "\n";
}

std::string milliseconds(double seconds) {
    return fmt::format("{:.3f}", 1e3 * seconds);
}

std::string percent(double part, double whole, int digits) {
    return whole > 0 ? fmt::format("{:.{}f}%", 100 * part / whole, digits) : "";
}

std::string billions_a_second(double amount, double seconds) {
    return amount > 0 && seconds > 0 ? fmt::format("{:.1f}", amount / seconds / 1e9) : "";
}

std::string_view bound_of(const Work& work, const Peaks& limits) {
    if (limits.memory_seconds(work) >= limits.arithmetic_seconds(work)) {
        return "memory";
    }
    constexpr std::array kNames = {"int8", "BF16", "float32"};
    const Arithmetic slowest = std::ranges::max(
        kArithmetics, {}, [&](Arithmetic kind) { return limits.arithmetic_seconds(work, kind); });
    return kNames.at(static_cast<std::size_t>(slowest));
}

/// A column that only a GPU's table has.
template <class Cell>
std::string launches_cell(const StepProfile& profile, const Cell& cell) {
    return profile.gpu ? fmt::format(" {:>8}", cell) : "";
}

std::string op_line(const OpProfile& op, const StepProfile& profile, std::string_view bound) {
    return line(op.name, op.rows, op.calls, launches_cell(profile, op.launches),
                milliseconds(op.seconds), percent(op.seconds, profile.seconds(), 1),
                billions_a_second(op.work.bytes, op.seconds),
                billions_a_second(op.work.all_multiply_adds(), op.seconds),
                milliseconds(op.least_seconds), percent(op.least_seconds, op.seconds, 0), bound);
}

std::string launches_of_step(const StepProfile& profile) {
    return fmt::format("The step: {} launches, {} graph(s)", profile.launches(),
                       profile.gpu->graphs);
}

}  // namespace

std::string format_profile(const StepProfile& profile) {
    const Peaks& limits = profile.limits;
    const std::optional<GpuStep>& gpu = profile.gpu;
    const OpProfile total = profile.total();

    std::string text = fmt::format("{}: {:.1f} rows/s\n", profile.workload.name(),
                                   total.rows / (gpu ? gpu->seconds : total.seconds));
    text += line("Op", "Rows", "Calls", launches_cell(profile, "Launches"), "ms", "Share", "GB/s",
                 "GMAC/s", "Least ms", "Reached", "Bound by");
    for (const OpProfile& op : profile.ops) {
        text += op_line(op, profile, bound_of(op.work, limits));
    }
    if (!gpu) {
        text += line("host, between the ops", "", "", "", milliseconds(profile.host_seconds),
                     percent(profile.host_seconds, total.seconds, 1), "", "", "", "", "");
    }
    text += op_line(total, profile, "");
    if (gpu) {
        text += fmt::format("{}; GPU {} ms, host {} ms, from plan to outcome {} ms\n",
                            launches_of_step(profile), milliseconds(gpu->gpu_seconds),
                            milliseconds(gpu->host_seconds), milliseconds(gpu->seconds));
    }

    const auto peak = [&](Arithmetic kind) { return limits.multiply_adds[kind] / 1e9; };
    return text +
           fmt::format(
               "Limits: memory {:.1f} GB/s; int8 {:.0f}, BF16 {:.0f}, float32 {:.0f} GMAC/s\n",
               limits.bytes / 1e9, peak(Arithmetic::int8), peak(Arithmetic::bf16),
               peak(Arithmetic::f32));
}

std::string format_counts(const StepProfile& profile) {
    std::vector<OpProfile> ops = profile.ops;
    ops.push_back(profile.total());

    constexpr std::string_view kCounts = "{:<42} {:>5} {:>5} {:>8} {:>10}\n";
    std::string text = profile.workload.name() + "\n" +
                       fmt::format(kCounts, "Op", "Rows", "Calls", "Launches", "Least, KB");
    for (const OpProfile& op : ops) {
        text += fmt::format(kCounts, op.name, op.rows, op.calls, op.launches,
                            fmt::format("{:.1f}", op.work.bytes / 1e3));
    }
    return text + launches_of_step(profile) + "\n";
}

std::string format_growth(const StepProfile& shallow, const StepProfile& deep) {
    const auto growth_line = [](std::string_view name, double before, double after) {
        return fmt::format("{:<42} {:>9} {:>9} {:>+9.3f}\n", name, milliseconds(before),
                           milliseconds(after), 1e3 * (after - before));
    };

    std::string text =
        fmt::format("{:<42} {:>9} {:>9} {:>9}\n",
                    fmt::format("From depth {} to {}", shallow.workload.depth, deep.workload.depth),
                    "ms", "ms", "Growth");
    double rest_before = shallow.seconds();
    double rest_after = deep.seconds();
    for (const std::string_view name : {"indexer scan", "attention"}) {
        const auto seconds_in = [&](const StepProfile& profile) {
            double seconds = 0;
            for (const OpProfile& op : profile.ops) {
                seconds += op.name == name ? op.seconds : 0;
            }
            return seconds;
        };
        text += growth_line(name, seconds_in(shallow), seconds_in(deep));
        rest_before -= seconds_in(shallow);
        rest_after -= seconds_in(deep);
    }
    return text + growth_line("all else", rest_before, rest_after) +
           growth_line(deep.total().name, shallow.seconds(), deep.seconds());
}

}  // namespace halfbyte
