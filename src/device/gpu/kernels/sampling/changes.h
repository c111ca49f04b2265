#pragma once

// Penalties, biases and masks, which a block applies to its own chunk.

#include "device/gpu/kernels/sampling/chunks.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::sampling {

HALFBYTE_DEVICE bool has_penalties(const op::Pick& pick) {
    return pick.repetition_penalty != 1 || pick.frequency_penalty != 0 ||
           pick.presence_penalty != 0;
}

HALFBYTE_DEVICE bool changes_logits(const op::Pick& pick) {
    return pick.target == op::kNoTarget &&
           (has_penalties(pick) || pick.biases > 0 || pick.first_mask_word != op::kNoMask);
}

/// Calls `use(place)` whenever the token at one of these positions is in the block's chunk.
template <class Use>
HALFBYTE_DEVICE void for_uses(const SampleRows& args, const Context& context, int first, int end,
                              const Use& use) {
    constexpr int kAtOnce = 4;
    const int first_column = block().y * chunk_width();
    const int places = lesser(chunk_width(), args.tokens - first_column);
    for (int position = first + thread(); position < end; position += kAtOnce * isa::threads()) {
        std::array<TokenId, kAtOnce> ids = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int own = lesser(position + i * isa::threads(), end - 1);
            ids[i] = load<TokenId>(args.history + context.slot(own));
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int place = ids[i] - args.first_token - first_column;
            if (position + i * isa::threads() < end && place >= 0 && place < places) {
                use(place);
            }
        }
    }
}

HALFBYTE_DEVICE void apply_penalties(const SampleRows& args, const op::Pick& pick, Tokens& tokens,
                                     Shared& shared) {
    // A count is twice the token's uses in the output, plus 1 if it is in the prompt.
    int* own_counts = &shared.counts[thread() * kPiece];
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        own_counts[i] = 0;
    }
    barrier();
    const Context context(args.batch, pick.row);
    const int prompt = lesser(pick.prompt_length, context.position + 1);
    for_uses(args, context, 0, prompt, [&](int place) { shared.counts[place] = 1; });
    barrier();
    for_uses(args, context, prompt, context.position + 1,
             [&](int place) { isa::count_up(&shared.counts[place], 2); });
    barrier();

#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        if (float& logit = tokens.logits[i]; own_counts[i] > 0) {
            logit = logit > 0 ? logit / pick.repetition_penalty : logit * pick.repetition_penalty;
            logit = lesser(greater(logit, -1e30F), 1e30F);  // an extreme penalty must not overflow
            if (const int uses = own_counts[i] / 2; uses > 0) {
                logit -= pick.frequency_penalty * static_cast<float>(uses) + pick.presence_penalty;
            }
        }
    }
}

/// In their order, since a token may have several. Each wave finds those for its own tokens.
HALFBYTE_DEVICE void apply_biases(const SampleRows& args, const op::Pick& pick, Tokens& tokens) {
    const TokenId wave_start = tokens.first - lane() * kPiece;
    for (int first = 0; first < pick.biases; first += kLanes) {
        const LogitBias* some = args.biases + pick.first_bias + first;
        const int place = first + lane() < pick.biases ? some[lane()].id - wave_start : -1;
        for (std::uint64_t votes = isa::ballot(place >= 0 && place < kLanes * kPiece); votes != 0;
             votes &= votes - 1) {
            const LogitBias bias = some[std::countr_zero(votes)];
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                tokens.logits[i] += bias.id == tokens.first + i ? bias.bias : 0;
            }
        }
    }
}

HALFBYTE_DEVICE void apply_mask(const SampleRows& args, const op::Pick& pick, Tokens& tokens) {
    const auto word_of = [&](TokenId id) {
        return load<Word>(args.masks + pick.first_mask_word + lesser(id, args.vocab_size - 1) / 32);
    };
    const std::uint64_t words =
        std::uint64_t{word_of(tokens.first + kPiece - 1)} << 32 | word_of(tokens.first);
    const auto allowed = static_cast<Word>(words >> tokens.first % 32);
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        tokens.logits[i] = (allowed >> i & 1) != 0 ? tokens.logits[i] : -kInfinity;
    }
}

/// It also leaves them in `args.changed`, for the block that finishes the row.
HALFBYTE_DEVICE void change_logits(const SampleRows& args, const op::Pick& pick, Tokens& tokens,
                                   Shared& shared) {
    if (has_penalties(pick)) {
        apply_penalties(args, pick, tokens, shared);
    }
    apply_biases(args, pick, tokens);
    if (pick.first_mask_word != op::kNoMask) {
        apply_mask(args, pick, tokens);
    }
    if (const int column = own_column(block().y); column < args.tokens) {
        store_piece(at(args.changed, block().x) + column, tokens.logits);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::sampling
