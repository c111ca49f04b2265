#pragma once

// The limits that keep a render short and small, whatever the template does.

#include <cstddef>
#include <utility>

#include "base/error.h"
#include "base/meter.h"

namespace halfbyte::jinja {

/// The most that `RenderLimits::bytes` may be.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 30;
/// What an item of a list or dict counts as, besides its text.
inline constexpr std::size_t kItemBytes = 16;
/// Of values within values, and of the template's syntax.
inline constexpr int kMaxNesting = 200;
/// Of blocks and expressions being run, through all macro calls.
inline constexpr int kMaxRecursion = 1200;

struct RenderLimits {
    std::size_t steps = 10'000'000;
    std::size_t bytes = std::size_t{64} << 20;  // of the output, and of any value with all it holds
};

/// For the whole process. Change them only before any template is read.
inline RenderLimits render_limits;

/// While one lives, what its thread renders is charged to a meter. A value does not know its
/// render, so this is found through the thread.
class MeteredRender {
public:
    explicit MeteredRender(Meter& meter) : meter_(meter), outer_(std::exchange(current, this)) {}
    MeteredRender(const MeteredRender&) = delete;
    MeteredRender& operator=(const MeteredRender&) = delete;
    ~MeteredRender() { current = outer_; }

    static void note_work(std::size_t bytes) {
        if (current != nullptr) {
            current->meter_.advance(bytes);
        }
    }

    static void note_size(std::size_t bytes) {
        if (current != nullptr && bytes > current->largest_) {
            current->meter_.spend(kLargeValuesAtOnce * (bytes - current->largest_));
            current->largest_ = bytes;
        }
        note_work(kItemBytes);
    }

private:
    /// The output, a macro's, and a text that is being cut or joined. The operator chose the
    /// template, so it is trusted not to hoard more.
    static constexpr std::size_t kLargeValuesAtOnce = 4;

    static inline thread_local MeteredRender* current = nullptr;

    Meter& meter_;
    MeteredRender* outer_;
    std::size_t largest_ = 0;
};

inline void check_size(std::size_t bytes) {
    if (bytes > render_limits.bytes) {
        fail("the output or a value exceeds the limit of {:g} MiB (--max-template-bytes)",
             static_cast<double>(render_limits.bytes) / (1 << 20));
    }
    MeteredRender::note_size(bytes);
}

/// For a list that is being made, whose items take far more than they count as.
inline void check_items(std::size_t count) {
    check_size(count * kItemBytes);
    MeteredRender::note_size(count * 4 * kItemBytes);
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
        if (spent_ > render_limits.steps * kBytesPerStep) {
            fail("rendering exceeds the limit of {} steps (--max-template-steps)",
                 render_limits.steps);
        }
        MeteredRender::note_work(bytes);
    }

    /// At worst, a search compares all that is wanted at every place of the text.
    void search(std::size_t text_bytes, std::size_t wanted_bytes) {
        touch(text_bytes * (1 + wanted_bytes / kBytesPerStep));
    }

    [[nodiscard]] Descent descend() { return {depth_, kMaxRecursion}; }

private:
    static constexpr std::size_t kBytesPerStep = 128;

    std::size_t spent_ = 0;
    int depth_ = 0;
};

}  // namespace halfbyte::jinja
