#pragma once

#include <array>
#include <span>
#include <vector>

#include "device/cpu/machine.h"
#include "device/run_positions.h"

namespace halfbyte {

/// Each wave has two rounds. The first does all that does not depend on the state, with a task for
/// each head of each input. In the second, each strip of each state takes in its tokens.
class DeltaRuleOp {
public:
    explicit DeltaRuleOp(Machine& machine) : machine_(machine) {}

    void run(const op::DeltaRule& args);

private:
    /// In their order in `recent`.
    enum Part { kQueries, kKeys, kValues, kDecays, kStrengths, kParts };

    struct Input {
        Floats rows;
        int first_column = 0;  // in `recent`
        int reach = 0;         // into earlier tokens

        /// For one head of so many tokens.
        std::size_t room(int tokens) const {
            return round_up((tokens + reach) * rows.width, kBlock);
        }
    };

    /// The tokens of a run that are in one wave.
    struct Stretch {
        RunPositions whole;
        int first = 0;
        int count = 0;
        std::array<float*, kParts> prepared = {};  // each [head][token][column]
    };

    void list_inputs();
    void add_run(const RunPositions& whole);
    void finish_wave();

    float* prepared(const Stretch& stretch, Part part, int head, int position) const;
    std::span<float> remembered(int state, Part part, int head, int position) const;
    std::span<const float> input(const RunPositions& whole, Part part, int head,
                                 int position) const;

    float* gather(const Stretch& stretch, Part part, int head) const;
    void remember(const RunPositions& whole, Part part, int head) const;
    void convolve(const Stretch& stretch, Part part, int head) const;
    void prepare_decays(const Stretch& stretch, int head) const;

    StripTokens tokens_of(const Stretch& stretch, int head, int column, int first, int end) const;
    void advance(const Stretch& stretch, int strip, float* spare) const;

    Machine& machine_;
    const op::DeltaRule* args_ = nullptr;  // of the op that is running
    std::array<Input, kParts> inputs_;
    std::vector<Stretch> stretches_;
};

}  // namespace halfbyte
