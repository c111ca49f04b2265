#pragma once

#include <vector>

#include "device/cpu/key_panels.h"

namespace halfbyte {

class IndexerOp {
public:
    /// The workspace that the longest rows need.
    static std::size_t workspace_bytes(const OpLimits& limits);

    IndexerOp(Machine& machine, std::vector<KeyPanels>& panels)
        : machine_(machine), panels_(panels) {}

    void run(const op::SelectKeys& args);

private:
    struct ScoredRow {
        int row = 0;
        std::span<float> scores;
    };

    /// Some keys, for rows that all read them.
    struct Stretch {
        RowRun rows;
        Rows scores;
        int first_key = 0;
    };

    void finish_wave(const op::SelectKeys& args);
    void score(const op::SelectKeys& args, const Stretch& stretch, KeyPanels& panels) const;

    Machine& machine_;
    std::vector<KeyPanels>& panels_;
    std::vector<ScoredRow> rows_;
    std::vector<Stretch> stretches_;
};

}  // namespace halfbyte
