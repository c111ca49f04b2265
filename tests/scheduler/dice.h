#pragma once

#include <cstdint>

#include "base/counter_rng.h"

namespace halfbyte {

class Dice {
public:
    explicit Dice(std::uint64_t seed) : rng_(seed) {}

    int between(int low, int high) {
        return low + static_cast<int>(rng_.bits(rolls_++) % (high - low + 1));
    }
    bool one_in(int odds) { return between(1, odds) == 1; }

private:
    CounterRng rng_;
    std::uint64_t rolls_ = 0;
};

}  // namespace halfbyte
