#pragma once

// A row's slice of the vocabulary on this rank, a chunk at a time.

#include "device/gpu/kernels/memory.h"
#include "device/gpu/kernels/sampling/summary.h"
#include "device/gpu/kernels/standing.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

/// Shared memory may hold no type with initial values.
using SummaryWords = std::array<Words, sizeof(Summary) / sizeof(Words)>;

struct Shared {
    static constexpr int kBlockThreads = kMostSamplerThreads;
    static constexpr int kMostWaves = kBlockThreads / kLanes;

    WaveSlots waves;
    std::array<SummaryWords, kMostWaves> summaries;

    /// The uses of a chunk's tokens, and later a histogram.
    alignas(Words) std::array<int, kBlockThreads * kPiece> counts;

    std::array<Standing, kMaxTopLogprobs> top;
    int top_count;
};

/// For a condition that the lanes share. The compiler then knows that, and branches without masks.
HALFBYTE_DEVICE bool in_all_lanes(bool condition) {
    return isa::same_in_wave(condition ? 1 : 0) != 0;
}

/// Every finite logit reaches it.
inline constexpr Standing kLowestStanding = Standing{0x00800000} << 32;

HALFBYTE_DEVICE float logit_of(Standing standing) {
    const auto bits = static_cast<std::int32_t>(standing >> 32);
    return std::bit_cast<float>(bits ^ ((~bits >> 31) | 0x80000000));
}

HALFBYTE_DEVICE float largest_in_wave(float value) {
    return logit_of(Standing{isa::largest_in_wave(standing_of(value, 0) >> 32)} << 32);
}

/// A thread's piece of a chunk. Padding, and a token that may not be drawn, has -infinity.
struct Tokens {
    TokenId first;
    Piece logits;
};

HALFBYTE_DEVICE int chunk_width() {
    return isa::threads() * kPiece;
}

HALFBYTE_DEVICE int own_column(int chunk) {
    return chunk * chunk_width() + thread() * kPiece;
}

HALFBYTE_DEVICE Tokens load_tokens(const SampleRows& args, const float* row, int chunk) {
    const int column = own_column(chunk);
    const int real = args.tokens - column;
    Tokens tokens = {args.first_token + column, load_piece(row + (real > 0 ? column : 0))};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        tokens.logits[i] = i < real ? tokens.logits[i] : -kInfinity;
    }
    return tokens;
}

HALFBYTE_DEVICE std::byte* summary_place(const SampleRows& args, int chunk) {
    return args.summaries + (std::int64_t{block().x} * args.chunks + chunk) * kSummaryBytes;
}

/// Calls `visit(chunk)` for those whose summary is `wanted`. Each wave asks about every chunk once,
/// in one of its lanes.
template <class Wanted, class Visit>
HALFBYTE_DEVICE void for_chunks(const SampleRows& args, const Wanted& wanted, const Visit& visit) {
    for (int first = 0; first < args.chunks; first += kLanes) {
        const int own = first + lane();
        const bool vote =
            own < args.chunks && wanted(load_whole<Summary>(summary_place(args, own)));
        for (std::uint64_t votes = isa::ballot(vote); votes != 0; votes &= votes - 1) {
            visit(first + std::countr_zero(votes));
        }
    }
}

/// A row as the model gave it, or as it is drawn from.
struct Logits {
    const float* row;
    bool is_drawn;
    float largest;  // on any rank
};

/// Calls `visit(logit, standing)` for the thread's tokens from `cutoff` up. Few chunks have any,
/// unless the model is unsure.
template <class Visit>
HALFBYTE_DEVICE void for_tokens_from(const SampleRows& args, const Logits& logits, Standing cutoff,
                                     const Visit& visit) {
    const auto reaches = [&](const Summary& chunk) {
        const float largest = logits.is_drawn ? chunk.drawn.largest : chunk.model.largest;
        return standing_of(largest, 0) >= cutoff;
    };
    for_chunks(args, reaches, [&](int chunk) {
        const Tokens tokens = load_tokens(args, logits.row, chunk);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            if (const Standing own = standing_of(tokens.logits[i], tokens.first + i);
                own >= cutoff) {
                visit(tokens.logits[i], own);
            }
        }
    });
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
