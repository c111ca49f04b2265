#pragma once

#include <vector>

namespace halfbyte {

/// Which two values of a vector rotate together: (2j, 2j + 1) or (j, j + width / 2).
enum class RopePairing { adjacent, halves };

/// Rotary position embedding, with any scaling already worked into the numbers.
struct Rope {
    std::vector<float> frequencies;  // radians a position, one for each pair
    float magnitude = 1;             // multiplies cosine and sine
    RopePairing pairing = RopePairing::halves;

    int width() const { return 2 * static_cast<int>(frequencies.size()); }
};

}  // namespace halfbyte
