#include "rounds.h"

#include <algorithm>

#include "base/error.h"
#include "toolkit/common/percentile.h"
#include "toolkit/profile/steal_watch.h"

namespace halfbyte {

Summary measure_rounds(int rounds, const std::function<Sample()>& measure) {
    constexpr int kMostDropsPerRound = 5;
    measure();

    std::vector<Sample> samples;
    std::vector<double> shares;
    int dropped = 0;
    while (std::ssize(samples) < rounds) {
        const StealWatch watch;
        const Sample sample = measure();
        if (!watch.was_disturbed()) {
            samples.push_back(sample);
            shares.push_back(sample.rate / sample.limit);
        } else if (++dropped > kMostDropsPerRound * rounds) {
            fail("the hypervisor took CPU time from {} rounds; try when it is quieter", dropped);
        }
    }
    return {
        .median = {median(samples, &Sample::rate), median(samples, &Sample::limit)},
        .share = median(shares),
        .least_share = std::ranges::min(shares),
        .most_share = std::ranges::max(shares),
        .kept = rounds,
        .dropped = dropped,
    };
}

}  // namespace halfbyte
