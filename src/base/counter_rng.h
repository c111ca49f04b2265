#pragma once

#include <cstdint>

namespace halfbyte {

/// Random bits as a pure function of a key and a counter, so that order and threads cannot matter.
class CounterRng {
public:
    explicit constexpr CounterRng(std::uint64_t seed) : key_(mix(seed + kStep)) {}

    /// An independent generator for one numbered use.
    constexpr CounterRng fork(std::uint64_t stream) const { return CounterRng(bits(stream)); }

    constexpr std::uint64_t bits(std::uint64_t counter) const {
        return mix(key_ + (counter + 1) * kStep);
    }

    /// Uniform in (0, 1), rising with `bits`.
    static constexpr double to_uniform(std::uint64_t bits) {
        return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    }

    constexpr double uniform(std::uint64_t counter) const { return to_uniform(bits(counter)); }

    // For code that makes many draws at once. The constants are those of SplitMix64.
    static constexpr std::uint64_t kStep = 0x9E3779B97F4A7C15;
    static constexpr std::uint64_t kFirstFactor = 0xBF58476D1CE4E5B9;
    static constexpr std::uint64_t kSecondFactor = 0x94D049BB133111EB;
    constexpr std::uint64_t key() const { return key_; }

private:
    static constexpr std::uint64_t mix(std::uint64_t value) {
        value = (value ^ (value >> 30)) * kFirstFactor;
        value = (value ^ (value >> 27)) * kSecondFactor;
        return value ^ (value >> 31);
    }

    std::uint64_t key_;
};

}  // namespace halfbyte
