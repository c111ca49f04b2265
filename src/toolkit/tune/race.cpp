#include <algorithm>
#include <cmath>

#include "device/trace/random_data.h"
#include "toolkit/common/percentile.h"
#include "toolkit/tune/trial.h"

namespace halfbyte {
namespace {

// Short calls are timed several at once.
constexpr double kSampleSeconds = 0.002;
constexpr int kMostCalls = 32;

constexpr int kHeats = 3;
constexpr double kHopeless = 1.1;  // of a heat's typical time

// A variant that is no faster wins 8 of 9 pairs one time in 50, and must also show the margin.
constexpr int kFinalPairs = 9;
constexpr int kMostLosses = 1;
constexpr double kClearly = 0.97;
constexpr int kFewestRowsPairs = 5;

struct Stopped : std::exception {};

class Race {
public:
    Race(Trial& trial, int bucket, const std::function<bool()>& should_stop)
        : trial_(trial),
          should_stop_(should_stop),
          rows_(kRowBuckets[bucket]),
          fewest_rows_(bucket == 0 ? 1 : kRowBuckets[bucket - 1] + 1),
          names_(trial.variants(rows_)),
          field_(counting(static_cast<int>(names_.size()))) {}

    Verdict run() {
        // A bucket's fewest rows are odd, and so leave part of a tile.
        reject_wrong(fewest_rows_);
        if (rows_ > fewest_rows_) {
            reject_wrong(rows_);
        }
        const double once = std::max(time(0, rows_), kSampleSeconds / kMostCalls);
        calls_ = static_cast<int>(std::ceil(kSampleSeconds / once));

        const int finalist = run_heats();
        const std::optional<double> ratio = finalist == 0 ? std::nullopt : run_final(finalist);

        const double default_seconds = median(default_times_);
        return {{ratio ? finalist : 0, default_seconds, default_seconds * ratio.value_or(1)},
                rejected_};
    }

private:
    void check_stop() const {
        if (should_stop_()) {
            throw Stopped();
        }
    }

    double time(int variant, int rows) {
        check_stop();
        const double seconds = trial_.seconds(variant, rows, calls_);
        if (variant == 0 && rows == rows_) {
            default_times_.push_back(seconds);
        }
        return seconds;
    }

    void reject_wrong(int rows) {
        const std::vector<float> expected = trial_.output(0, rows);
        if (!std::ranges::all_of(expected, [](float value) { return std::isfinite(value); })) {
            fail("the default kernel's results for {} rows are not all numbers", rows);
        }

        const auto fault_of = [&](int variant) -> std::string {
            try {
                const std::vector<float> found = trial_.output(variant, rows);
                const bool same = std::ranges::equal(std::as_bytes(std::span(found)),
                                                     std::as_bytes(std::span(expected)));
                return same ? "" : "its bits differ from the default's";
            } catch (const Error& error) {
                return error.what();
            }
        };
        std::erase_if(field_, [&](int variant) {
            check_stop();
            const std::string fault = variant == 0 ? "" : fault_of(variant);
            if (!fault.empty()) {
                rejected_.push_back(
                    fmt::format("{} at {} row(s): {}", names_[variant], rows, fault));
            }
            return !fault.empty();
        });
    }

    /// The variant that is worth a final, or 0. The machine drifts, so a time counts only in
    /// relation to the others of its heat.
    int run_heats() {
        std::vector<std::vector<double>> scores(names_.size());
        for (int heat = 0; heat < kHeats; ++heat) {
            std::vector<double> times;
            times.reserve(field_.size());
            for (const int variant : field_) {
                times.push_back(time(variant, rows_));
            }
            const double typical = median(times);
            for (std::size_t i = 0; i < field_.size(); ++i) {
                scores[field_[i]].push_back(times[i] / typical);
            }
            std::erase_if(field_, [&](int variant) {
                return variant != 0 && heat > 0 && std::ranges::min(scores[variant]) > kHopeless;
            });
            std::ranges::reverse(field_);
        }

        const auto score = [&](int variant) { return median(scores[variant]); };
        const int best = std::ranges::min(field_, {}, score);
        return score(best) <= kClearly * score(0) ? best : 0;
    }

    /// The variant's time over the default's. They take turns to go first.
    double run_pair(int variant, int rows, int pair) {
        const double first = time(pair % 2 == 0 ? variant : 0, rows);
        const double second = time(pair % 2 == 0 ? 0 : variant, rows);
        return pair % 2 == 0 ? first / second : second / first;
    }

    /// The best of many is partly the luckiest, so the heats' times prove nothing. If the variant
    /// wins, its time over the default's.
    std::optional<double> run_final(int variant) {
        std::vector<double> ratios;
        for (int pair = 0, losses = 0; pair < kFinalPairs; ++pair) {
            ratios.push_back(run_pair(variant, rows_, pair));
            if (ratios.back() >= 1 && ++losses > kMostLosses) {
                return std::nullopt;
            }
        }
        const double ratio = median(ratios);
        return ratio <= kClearly && holds_at_fewest_rows(variant) ? std::optional(ratio)
                                                                  : std::nullopt;
    }

    bool holds_at_fewest_rows(int variant) {
        std::vector<double> ratios;
        for (int pair = 0; pair < kFewestRowsPairs && fewest_rows_ < rows_; ++pair) {
            ratios.push_back(run_pair(variant, fewest_rows_, pair));
        }
        return ratios.empty() || median(ratios) <= 1;
    }

    Trial& trial_;
    const std::function<bool()>& should_stop_;
    const int rows_;
    const int fewest_rows_;
    const std::vector<std::string> names_;

    std::vector<int> field_;  // the variants that are still in the race
    int calls_ = 1;
    std::vector<double> default_times_;
    std::vector<std::string> rejected_;
};

}  // namespace

std::optional<Verdict> race(Trial& trial, int bucket, const std::function<bool()>& should_stop) {
    try {
        return Race(trial, bucket, should_stop).run();
    } catch (const Stopped&) {
        return std::nullopt;
    }
}

}  // namespace halfbyte
