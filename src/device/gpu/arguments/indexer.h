#pragma once

// The kernels that choose a row's keys.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_INDEXER_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(score_keys, ScoreKeys, Scorer<true>::score)                \
    ALL(score_keys_wide, ScoreKeys, Scorer<false>::score)          \
    ALL(select_keys, SelectScored, select_keys)

namespace halfbyte::gpu {

inline constexpr int kMostIndexHeads = 64;
inline constexpr int kMostIndexWidth = kCacheScaleWidth;
inline constexpr int kStepKeys = 64;  // are scored at once. A row of scores has whole steps

/// A score's bits, changed so that they order as scores do. None is zero.
using Score = Word;

/// The rows of one launch. They are dealt to the ranks in stripes, because later rows see more
/// keys. Every rank has as many places for rows, and its last may lie past the batch's end.
struct DealtRows {
    int ranks = 1;
    int stripe = 1;
    int first_place = 0;
    int places = 0;

    constexpr int row(int member, int place) const {
        const Word index = first_place + place;
        return static_cast<int>((index / stripe * ranks + member) * stripe + index % stripe);
    }
};

/// The grid is (any number, chunks of places).
struct ScoreKeys {
    Batch batch;
    DealtRows dealt;
    int member = 0;
    int chunk = 0;  // at most `kThreads`
    int top_k = 0;
    Queries queries;
    Floats head_weights;
    CacheView keys;
    Tensor<Score> scores;  // a row for each place
};

/// The blocks take the places in turns.
struct SelectScored {
    Batch batch;
    DealtRows dealt;
    Tensor<Score> scores;
    Ints selected;
    Mailboxes peers;
    bool gives_positions = false;
};

}  // namespace halfbyte::gpu
