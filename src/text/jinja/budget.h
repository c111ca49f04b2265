#pragma once

// The limits that keep a render short and small, whatever the template does.

#include <cstddef>

#include "base/error.h"

namespace halfbyte::jinja {

inline constexpr std::size_t kMaxSteps = 10'000'000;
/// Of the output, and of any one value with all that it holds.
inline constexpr std::size_t kMaxBytes = std::size_t{64} << 20;
/// What an item of a list or dict counts as, besides its text.
inline constexpr std::size_t kItemBytes = 16;
/// Of values within values, and of the template's syntax.
inline constexpr int kMaxNesting = 200;
/// Of blocks and expressions being run, through all macro calls.
inline constexpr int kMaxRecursion = 1200;

inline void check_size(std::size_t bytes) {
    if (bytes > kMaxBytes) {
        fail("the output or a value exceeds the limit of {} MiB", kMaxBytes >> 20);
    }
}

/// Counts one level of recursion for as long as it lives.
class Descent {
public:
    Descent(int& depth, int limit) : depth_(depth) {
        if (depth_ >= limit) {
            fail("nesting or recursion exceeds the limit of {} levels", limit);
        }
        ++depth_;
    }
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --depth_; }

private:
    int& depth_;
};

/// The work of one render. A statement or a turn of a loop is a step. Bulk work counts by the
/// byte, so that no single step can hide much of it.
class Budget {
public:
    void step() { touch(kBytesPerStep); }

    void touch(std::size_t bytes) {
        spent_ += bytes;
        if (spent_ > kMaxSteps * kBytesPerStep) {
            fail("rendering exceeds the limit of {} steps", kMaxSteps);
        }
    }

    [[nodiscard]] Descent descend() { return {depth_, kMaxRecursion}; }

private:
    static constexpr std::size_t kBytesPerStep = 128;

    std::size_t spent_ = 0;
    int depth_ = 0;
};

}  // namespace halfbyte::jinja
