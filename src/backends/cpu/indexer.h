#pragma once

#include <vector>

#include "backends/cpu/key_block.h"

namespace halfbyte {

class IndexerOp {
public:
    /// The workspace that the longest row needs.
    static std::size_t workspace_bytes(const OpLimits& limits);

    IndexerOp(Machine& machine, const std::vector<KeyBlock>& blocks)
        : machine_(machine), blocks_(blocks) {}

    void run(const op::SelectKeys& args);

private:
    struct ScoredRow {
        int row = 0;
        std::span<float> scores;
    };

    struct Stretch {
        ScoredRow row;
        int first_key = 0;
    };

    void finish_wave(const op::SelectKeys& args);
    void score(const op::SelectKeys& args, const Stretch& stretch, const KeyBlock& block) const;

    Machine& machine_;
    const std::vector<KeyBlock>& blocks_;
    std::vector<ScoredRow> rows_;
    std::vector<Stretch> stretches_;
};

}  // namespace halfbyte
