#include "toolkit/eval/statistics.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/function_ref.h"

namespace halfbyte::eval {
namespace {

constexpr double kZ = 1.959963984540054;        // the normal quantile at 97.5%
constexpr double kPowerZ = 0.8416212335729143;  // and at 80%
constexpr double kMostQuestions = 1e7;
constexpr int kHalvings = 48;

/// The point between `from` and `to` at which `holds` stops being true.
double find_edge(double from, double to, FunctionRef<bool(double)> holds) {
    for (int step = 0; step < kHalvings; ++step) {
        const double middle = (from + to) / 2;
        (holds(middle) ? from : to) = middle;
    }
    return (from + to) / 2;
}

class Sample {
public:
    explicit Sample(const std::vector<double>& values) : size_(static_cast<double>(values.size())) {
        ensure(!values.empty(), "a domain has questions");
        for (const double value : values) {
            shares_[value] += 1;
        }
        for (auto& [value, share] : shares_) {
            mean_ += value * share;
            share /= size_;
        }
        mean_ /= size_;
    }

    double mean() const { return mean_; }

    /// `scale` times as many questions are supposed, here and below.
    double variance_of_mean(double scale) const {
        double variance = 0;
        for (const auto& [value, share] : shares_) {
            variance += share * (value - mean_) * (value - mean_);
        }
        return variance / (size_ * scale);
    }

    /// How far the interval reaches from the mean towards `extreme`, a bound on the values.
    double reach(double extreme, double scale) const {
        if (mean_ == extreme) {
            return 0;
        }
        const auto plausible = [&](double mean) {
            return size_ * scale * tilt(mean, extreme) * (mean_ - mean) < kZ * kZ;
        };
        return std::abs(find_edge(mean_, extreme, plausible) - mean_);
    }

private:
    /// The likeliest distribution with this mean divides each share by 1 + tilt * (value - mean),
    /// and puts what is left over on `extreme`. Its variance is (mean_ - mean) / tilt.
    double tilt(double mean, double extreme) const {
        const double steepest = 1 / (mean - extreme);
        return find_edge(0, steepest, [&](double tried) {
            double slope = 0;
            for (const auto& [value, share] : shares_) {
                slope += share * (value - mean) / (1 + tried * (value - mean));
            }
            return slope * steepest > 0;
        });
    }

    std::map<double, double> shares_;
    double size_;
    double mean_ = 0;
};

/// The domains' mean. Its interval adds their reaches in squares (Zou and Donner's MOVER).
class MacroMean {
public:
    explicit MacroMean(const Domains& domains) : samples_(domains.begin(), domains.end()) {}

    double mean() const {
        return total([](const Sample& sample) { return sample.mean(); }) / count();
    }

    double standard_error(double scale) const {
        return std::sqrt(total([&](const Sample& one) { return one.variance_of_mean(scale); })) /
               count();
    }

    double reach(double extreme, double scale) const {
        return std::sqrt(total(
                   [&](const Sample& one) { return std::pow(one.reach(extreme, scale), 2); })) /
               count();
    }

    Estimate estimate(double least, double most) const {
        return {mean(), mean() - reach(least, 1), mean() + reach(most, 1)};
    }

private:
    double count() const { return static_cast<double>(samples_.size()); }

    double total(FunctionRef<double(const Sample&)> term) const {
        double sum = 0;
        for (const Sample& sample : samples_) {
            sum += term(sample);
        }
        return sum;
    }

    std::vector<Sample> samples_;
};

}  // namespace

Estimate estimate_score(const Domains& scores) {
    return MacroMean(scores).estimate(0, 1);
}

Estimate estimate_difference(const Domains& differences) {
    return MacroMean(differences).estimate(-1, 1);
}

std::optional<std::int64_t> questions_needed(const Domains& differences, double margin) {
    double questions = 0;
    for (const std::vector<double>& domain : differences) {
        questions += static_cast<double>(domain.size());
    }
    const MacroMean difference(differences);
    const double gap = difference.mean() + margin;

    const auto too_few = [&](double count) {
        const double scale = count / questions;
        return std::abs(gap) <= difference.reach(gap > 0 ? -1 : 1, scale) +
                                    kPowerZ * difference.standard_error(scale);
    };
    if (too_few(kMostQuestions)) {
        return std::nullopt;
    }
    return static_cast<std::int64_t>(std::ceil(find_edge(1, kMostQuestions, too_few)));
}

std::optional<std::int64_t> questions_needed_if_equal(const Domains& differences, double margin) {
    Domains mirrored = differences;
    for (std::size_t domain = 0; domain < differences.size(); ++domain) {
        for (const double value : differences[domain]) {
            mirrored[domain].push_back(-value);
        }
    }
    return questions_needed(mirrored, margin);
}

double pass_hat(int k, int successes, int trials) {
    double chance = successes >= k ? 1 : 0;
    for (int drawn = 0; drawn < k && chance > 0; ++drawn) {
        chance *= static_cast<double>(successes - drawn) / (trials - drawn);
    }
    return chance;
}

}  // namespace halfbyte::eval
