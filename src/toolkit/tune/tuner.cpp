#include "toolkit/tune/tuner.h"

#include <algorithm>

#include "base/progress.h"
#include "toolkit/tune/trial.h"

namespace halfbyte {
namespace {

// Decode, prefill on a CPU and on a GPU, a few streams or a verification, and a busy server.
constexpr std::array kCommonRows = {1, 512, 4096, 8, 32};
constexpr std::array kOtherRows = {4, 2, 16, 64, 128, 256, 1024, 2048};
static_assert(kCommonRows.size() + kOtherRows.size() == kRowBuckets.size());

constexpr double kMajorShare = 0.02;

/// The buckets that are timed while one shape's weights are loaded.
struct Visit {
    const ModelShape* product = nullptr;
    std::vector<int> buckets;
};

/// The major shapes at the common rows, then at the others, and then the minor shapes.
std::vector<Visit> plan_visits(const ModelShapes& model, const TuningTable& known) {
    std::vector<Visit> visits;
    const auto add = [&](const ModelShape& product, std::span<const int> row_counts) {
        for (const int rows : row_counts) {
            const int bucket = bucket_of(rows);
            const TuningTable::Entry* entry = known.find(product.shape, bucket);
            if (product.calls[bucket] == 0 || (entry != nullptr && !entry->earlier_candidates)) {
                continue;
            }
            if (visits.empty() || visits.back().product != &product) {
                visits.push_back({&product});
            }
            visits.back().buckets.push_back(bucket);
        }
    };

    const auto minor = std::ranges::find_if(
        model.shapes, [](const ModelShape& product) { return product.share < kMajorShare; });
    std::for_each(model.shapes.begin(), minor, [&](auto& product) { add(product, kCommonRows); });
    std::for_each(model.shapes.begin(), minor, [&](auto& product) { add(product, kOtherRows); });
    std::for_each(minor, model.shapes.end(), [&](auto& product) {
        add(product, kCommonRows);
        add(product, kOtherRows);
    });
    return visits;
}

/// Cases differ a thousandfold in time, so their count would say little of what is left.
std::uint64_t weight_of(const ModelShape& product, int bucket) {
    constexpr double kLeastCost = 1e8;  // short calls are timed several at once
    return static_cast<std::uint64_t>(std::max(kLeastCost, product.cost[bucket]));
}

template <class Cell>
std::string gains_line(std::string_view label, int buckets, const Cell& cell) {
    std::string line = fmt::format("{:<38}", label);
    for (int bucket = 0; bucket < buckets; ++bucket) {
        line += fmt::format(" {:>7}", cell(bucket));
    }
    return line.erase(line.find_last_not_of(' ') + 1) + "\n";
}

std::string speed_up(double before, double after) {
    return after < before ? fmt::format("{:.2f}x", before / after) : "=";
}

}  // namespace

TuneResult tune(const ModelShapes& model, const TuneOptions& options, TuningTable& table) {
    const std::vector<Visit> visits = plan_visits(model, options.retune ? TuningTable{} : table);
    TuneResult result;
    std::uint64_t total_weight = 0;
    for (const Visit& visit : visits) {
        for (const int bucket : visit.buckets) {
            ++result.left;
            total_weight += weight_of(*visit.product, bucket);
        }
    }
    std::uint64_t done = 0;
    Progress progress("Tuning", 100, "percent");

    for (const Visit& visit : visits) {
        const OpShape& shape = visit.product->shape;
        std::optional<Trial> trial;
        for (const int bucket : visit.buckets) {
            std::optional<Verdict> verdict;
            try {
                if (!trial && !options.should_stop()) {
                    trial.emplace(*visit.product, options.make_device(),
                                  std::min(options.cold_bytes, model.step_bytes));
                    trial->follow(table);
                }
                verdict = trial ? race(*trial, bucket, options.should_stop) : std::nullopt;
            } catch (const Error& error) {
                result.failures.push_back(fmt::format("{}: {}", shape.name(), error.what()));
                break;
            }
            if (!verdict) {
                return result;
            }

            for (const std::string& rejection : verdict->rejected) {
                result.rejections.push_back(fmt::format("{}: {}", shape.name(), rejection));
            }
            table.entries[{shape, bucket}] = verdict->entry;
            ++result.tuned;
            --result.left;
            options.on_entry();

            const std::uint64_t percent_before = 100 * done / total_weight;
            done += weight_of(*visit.product, bucket);
            progress.add(100 * done / total_weight - percent_before);
        }
    }
    return result;
}

std::string format_gains(const ModelShapes& model, const TuningTable& table) {
    std::array<double, kRowBuckets.size()> before = {};
    std::array<double, kRowBuckets.size()> after = {};

    int buckets = bucket_of(kMostTunedCpuRows) + 1;
    for (const ModelShape& product : model.shapes) {
        buckets = std::max(buckets, bucket_of(product.most_rows()) + 1);
    }
    const auto table_line = [&](std::string_view label, const auto& cell) {
        return gains_line(label, buckets, cell);
    };

    std::string text = table_line("Rows", [](int bucket) { return kRowBuckets[bucket]; });
    for (const ModelShape& product : model.shapes) {
        text += table_line(product.shape.name(), [&](int bucket) -> std::string {
            const TuningTable::Entry* entry = table.find(product.shape, bucket);
            if (product.calls[bucket] == 0 || entry == nullptr) {
                return product.calls[bucket] == 0 ? "" : "?";
            }
            // The time of a down product is its whole feed-forward's, which is counted already.
            const double counted =
                product.shape.op == OpShape::Op::down ? entry->default_seconds : 0;
            before[bucket] += product.calls[bucket] * (entry->default_seconds - counted);
            after[bucket] += product.calls[bucket] * (entry->seconds - counted);
            return speed_up(entry->default_seconds, entry->seconds);
        });
    }

    const auto milliseconds = [](double seconds) {
        return seconds > 0 ? fmt::format("{:.{}f}", 1e3 * seconds, seconds < 0.1 ? 2 : 0) : "";
    };
    text += "\nThose that are timed, in a step:\n";
    text += table_line("ms before", [&](int bucket) { return milliseconds(before[bucket]); });
    text += table_line("ms after", [&](int bucket) { return milliseconds(after[bucket]); });
    text += table_line("Speed-up", [&](int bucket) {
        return before[bucket] > 0 ? speed_up(before[bucket], after[bucket]) : "";
    });
    return text + "\n= keeps the default, which nothing beat clearly. ? is not timed yet.\n";
}

}  // namespace halfbyte
