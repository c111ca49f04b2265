#pragma once

#include "device/gpu/kernels/recurrence/inputs.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kTokenQuads = kPreparedFloats / 4;

using PreparedToken = std::array<Float4, kTokenQuads>;
using PreparedStage = std::array<PreparedToken, kStageTokens>;

template <StateBlock kShape>
struct PreparedStages {
    static constexpr int kBlockThreads = kShape.threads;
    static constexpr int kResidentBlocks = 2;

    std::array<PreparedStage, 2> stages;
};

/// Or else Clang gathers AMD's loads in one place, which drains them, and its reads, which spills.
HALFBYTE_DEVICE void keep_in_place() {
#ifndef HALFBYTE_CHIP_IS_NVIDIA
    isa::keep_schedule();
#endif
}

/// Brings a run's tokens to shared memory. One stage is always on its way, into registers.
template <StateBlock kShape>
class TokenFeed {
public:
    HALFBYTE_DEVICE TokenFeed(const HeadOfRun& own, PreparedStages<kShape>& shared)
        : own_(own), shared_(shared) {
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            coming_[i] = fetch<false>(own.tokens.run.held, i);
        }
    }

    /// Call it for each stage in turn. The stage after a whole one of rows needs no checks: its
    /// slots follow one another, and any that are past the run's end go unused.
    template <bool kIsWhole>
    HALFBYTE_DEVICE const PreparedStage& stage_from(int first) {
        PreparedStage& stage = shared_.stages[static_cast<Word>(first) / kStageTokens % 2];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            stage[token_of(i)][thread() % kTokenQuads] = coming_[i];
            coming_[i] = fetch<kIsWhole>(first + kStageTokens, i);
            keep_in_place();
        }
        barrier();
        return stage;
    }

private:
    static constexpr int kTokensAtOnce = kShape.threads / kTokenQuads;
    static constexpr int kLoads = kStageTokens / kTokensAtOnce;

    HALFBYTE_DEVICE static int token_of(int index) {
        return index * kTokensAtOnce + thread() / kTokenQuads % kTokensAtOnce;
    }

    template <bool kFollowsWhole>
    HALFBYTE_DEVICE Float4 fetch(int first, int index) const {
        const RunPositions& tokens = own_.tokens;
        const float* token = kFollowsWhole
                                 ? own_.slot(tokens.row(first)) + token_of(index) * kPreparedFloats
                                 : own_.prepared(lesser(first + token_of(index), tokens.end() - 1));
        return load<Float4>(token + 4 * (thread() % kTokenQuads));
    }

    const HeadOfRun& own_;
    PreparedStages<kShape>& shared_;
    std::array<Float4, kLoads> coming_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
