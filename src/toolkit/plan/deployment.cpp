#include "toolkit/plan/deployment.h"

#include <cmath>

namespace halfbyte::plan {

Acceptance Acceptance::from_length(double tokens_a_step) {
    Acceptance found;
    for (int bit = 1; bit < 40; ++bit) {
        const Acceptance higher = {found.odds + std::ldexp(1.0, -bit)};
        found = higher.length(kStatedDepth) <= tokens_a_step ? higher : found;
    }
    return found;
}

double Acceptance::length(int depth) const {
    return depth == 0 ? 1 : 1 + odds * length(depth - 1);
}

}  // namespace halfbyte::plan
