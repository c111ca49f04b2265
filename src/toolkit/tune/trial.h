#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/trace/device_clock.h"
#include "runtime/loading/tuning_table.h"

namespace halfbyte {

/// One shape on a device of its own, with random inputs and weights.
///
/// It holds copies of the weights, `cold_bytes` in all, and every use takes the copy that has
/// rested longest, which no cache still holds. A layer's experts are drawn from the same copies,
/// so 256 of them need no more memory than a few. Inputs and results are in the device's formats.
///
/// A down product is timed in its whole feed-forward, and a router with experts of next to no size.
class Trial {
public:
    /// Fails if the device has too little memory.
    Trial(const ModelShape& product, std::unique_ptr<Backend> device, std::size_t cold_bytes);

    const OpShape& shape() const { return shape_; }
    std::vector<std::string> variants(int rows) const { return device_->variants(shape_, rows); }

    /// The op's other products then run as they will in a server.
    void follow(const TuningTable& table);

    /// Always from the same weights. A value that the variant does not write is NaN.
    std::vector<float> output(int variant, int rows);

    /// Of one call, on the device's clock. On a GPU the calls are one graph, as in a step.
    double seconds(int variant, int rows, int calls);

private:
    /// Sets of matrices that are used together: projections side by side, all heads, or one MLP.
    struct Copies {
        std::vector<std::vector<const Matrix*>> sets;
        std::size_t turn = 0;

        const std::vector<const Matrix*>& next() { return sets[turn++ % sets.size()]; }
    };

    Copies load_copies(const std::vector<MatrixShape>& parts, int repeats, std::size_t bytes);
    void prepare_linear(const ModelShape& product, std::size_t cold_bytes);
    void prepare_feed_forward(const ModelShape& product, std::size_t cold_bytes);
    void prepare_router(const ModelShape& product, std::size_t cold_bytes);
    void prepare_input(int width, const Matrix* like);

    std::function<void()> next_call(int rows);
    std::function<void()> next_linear(int rows);
    std::function<void()> next_feed_forward(int rows);
    std::function<void()> next_router(int rows);
    op::Converted converted_rows(int rows) const;

    OpShape shape_;
    int most_rows_;
    std::unique_ptr<Backend> device_;
    DeviceClock clock_;
    Copies weights_;  // of a feed-forward, its routed experts
    Copies shared_;

    Floats input_;
    op::Converted converted_;
    std::vector<Floats> outputs_;  // that variants must agree on
    std::vector<std::int32_t> routes_;
    Ints chosen_;
    Floats expert_weights_;

    op::RouteAndFeed router_;
    std::vector<op::Mlp> small_experts_;
};

/// How a shape is to run at one bucket.
struct Verdict {
    TuningTable::Entry entry;
    std::vector<std::string> rejected;  // each with its reason
};

/// Finds the fastest variant that gives the default's bits. The default stays unless that one then
/// beats it clearly in a fresh race. Nothing, if `should_stop` comes true on the way.
std::optional<Verdict> race(Trial& trial, int bucket, const std::function<bool()>& should_stop);

}  // namespace halfbyte
