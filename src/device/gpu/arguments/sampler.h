#pragma once

// The kernels that draw tokens.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_SAMPLER_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(summarize_logits, SampleRows, summarize_logits)            \
    ALL(sample, SampleRows, sample)

namespace halfbyte::gpu {

inline constexpr int kMostSamplerThreads = 512;
inline constexpr int kSummaryBytes = 32;

/// A chunk of a row has a piece for each of a block's threads, whose number is a power of two.
struct SampleRows {
    Floats logits;  // this rank's slice, in rows of whole pieces
    TokenId first_token = 0;
    int tokens = 0;  // that the slice has, less its padding
    int chunks = 0;
    int vocab_size = 0;

    const op::Pick* picks = nullptr;
    const LogitBias* biases = nullptr;
    const Word* masks = nullptr;
    const TokenId* history = nullptr;
    op::Picked* output = nullptr;

    Floats changed;                  // room for the logits with penalties, biases and masks
    std::byte* summaries = nullptr;  // and for one of each [row][chunk]

    Batch batch;
    Mailboxes peers;
};

}  // namespace halfbyte::gpu
