#pragma once

// Bookkeeping that keeps the host out of a step. A thread takes a row, a pick or a chain.

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE int own_item() {
    return block().x * kThreads + thread();
}

HALFBYTE_DEVICE void stage_tokens(const op::StageTokens& args, Nothing& /*shared*/) {
    if (const int row = own_item(); row < args.batch.positions.rows) {
        TokenId& token = *at(args.tokens, row);
        if (token < 0) {
            token = *at(args.last_sampled, -1 - token);
        }
        if (!is_given(args.batch.read_only) || *at(args.batch.read_only, row) == 0) {
            const Context context(args.batch, row);
            *at(args.history, context.slot(context.position)) = token;
        }
    }
}

HALFBYTE_DEVICE void recall_tokens(const op::RecallTokens& args, Nothing& /*shared*/) {
    if (const int row = own_item(); row < args.batch.positions.rows) {
        const Context context(args.batch, row);
        *at(args.tokens, row) = *at(args.history, context.slot(context.position));
    }
}

HALFBYTE_DEVICE bool is_kept(const op::Pick& pick) {
    return pick.target == op::kNoTarget && pick.request_slot != op::kNoRequestSlot;
}

HALFBYTE_DEVICE void keep_samples(const op::KeepSamples& args, Nothing& /*shared*/) {
    const int row = own_item();
    if (row >= args.picks.rows || !is_kept(*at(args.picks, row))) {
        return;
    }
    // Of several picks for one request slot, the last counts.
    const int request_slot = at(args.picks, row)->request_slot;
    for (int later = row + 1; later < args.picks.rows; ++later) {
        if (is_kept(*at(args.picks, later)) &&
            at(args.picks, later)->request_slot == request_slot) {
            return;
        }
    }
    *at(args.last_sampled, request_slot) = at(args.picked, row)->token.id;
}

HALFBYTE_DEVICE void accept(const op::Accept& args, Nothing& /*shared*/) {
    const int index = own_item();
    if (index >= args.chains.rows) {
        return;
    }
    const op::Chain chain = *at(args.chains, index);
    const auto pick = [&](int i) { return at(args.picked, chain.first_pick + i); };

    int accepted = 0;
    while (accepted < chain.drafts && pick(accepted + 1)->finite &&
           pick(accepted)->token.id == *at(args.tokens, chain.first_row + accepted + 1)) {
        ++accepted;
    }
    const int row = chain.first_row + accepted;
    *at(args.last_rows, index) = row;
    *at(args.next_tokens, index) = pick(accepted)->token.id;
    for (int step = 0; step < args.next_positions.rows; ++step) {
        at(args.next_positions, step)[index] = *at(args.batch.positions, row) + 1 + step;
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
