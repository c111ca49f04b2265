#include "rounds.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>
#include <string>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr double kMostStolenShare = 0.02;
constexpr int kMostDropsPerRound = 5;

struct Ticks {
    double all = 0;
    double stolen = 0;
};

Ticks read_ticks() {
    std::ifstream stat("/proc/stat");
    std::string label;
    std::array<double, 8> columns = {};  // from user to steal
    stat >> label;
    for (double& column : columns) {
        stat >> column;
    }
    return {std::reduce(columns.begin(), columns.end()), columns.back()};
}

template <class Field>
std::vector<double> sorted(const std::vector<Sample>& samples, const Field& field) {
    std::vector<double> values(samples.size());
    std::ranges::transform(samples, values.begin(), field);
    std::ranges::sort(values);
    return values;
}

double median(const std::vector<double>& rising) {
    return (rising[(rising.size() - 1) / 2] + rising[rising.size() / 2]) / 2;
}

}  // namespace

Summary measure_rounds(int rounds, const std::function<Sample()>& measure) {
    measure();

    std::vector<Sample> samples;
    int dropped = 0;
    while (std::ssize(samples) < rounds) {
        const Ticks before = read_ticks();
        const Sample sample = measure();
        const Ticks after = read_ticks();

        if (after.stolen - before.stolen <= kMostStolenShare * (after.all - before.all)) {
            samples.push_back(sample);
        } else if (++dropped > kMostDropsPerRound * rounds) {
            fail("the hypervisor took CPU time from {} rounds; try when it is quieter", dropped);
        }
    }

    const auto shares = sorted(samples, [](const Sample& one) { return one.rate / one.limit; });
    return {
        .median = {median(sorted(samples, &Sample::rate)), median(sorted(samples, &Sample::limit))},
        .share = median(shares),
        .least_share = shares.front(),
        .most_share = shares.back(),
        .kept = rounds,
        .dropped = dropped,
    };
}

}  // namespace halfbyte
