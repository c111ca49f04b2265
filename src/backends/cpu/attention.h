#pragma once

#include <vector>

#include "backends/cpu/key_block.h"

namespace halfbyte {

class AttentionOp {
public:
    /// The workspace that the longest row needs.
    static std::size_t workspace_bytes(const OpLimits& limits);

    AttentionOp(Machine& machine, const std::vector<KeyBlock>& blocks)
        : machine_(machine), blocks_(blocks) {}

    void run(const op::Attend& args);

private:
    /// The query heads of one row that share a cached head, with each split's unnormalised result.
    struct Unit {
        int row = 0;
        int kv_head = 0;
        int splits = 0;
        float* sums = nullptr;         // [split][head][value]
        SoftmaxPart* parts = nullptr;  // [split][head]
    };

    struct Split {
        std::size_t unit = 0;
        int index = 0;
    };

    void finish_wave(const op::Attend& args);
    void attend(const op::Attend& args, const Split& split, int first_head, int heads,
                const KeyBlock& block) const;
    void merge(const op::Attend& args, const Unit& unit) const;

    Machine& machine_;
    const std::vector<KeyBlock>& blocks_;
    std::vector<Unit> units_;
    std::vector<Split> splits_;
};

}  // namespace halfbyte
