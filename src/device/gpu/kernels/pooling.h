#pragma once

#include <limits>

#include "device/gpu/arguments/pooling.h"
#include "device/gpu/kernels/tokens.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE bool makes_entry(const Batch& batch, int row, int ratio) {
    return (*at(batch.positions, row) + 1 - batch.first_key) % ratio == 0 &&
           (!is_given(batch.read_only) || *at(batch.read_only, row) == 0);
}

HALFBYTE_DEVICE void locate_entries(const op::LocateEntries& args, Nothing& /*shared*/) {
    const Batch& batch = args.batch;
    if (const int row = own_item(); row < batch.positions.rows) {
        const int length = *at(batch.positions, row) + 1;
        const int keys = length - batch.first_key;
        *at(args.last_entries, row) =
            first_entry(batch.first_key, args.ratio) + keys / args.ratio - 1;
        *at(args.read_only, row) = makes_entry(batch, row, args.ratio) ? 0 : 1;
        *at(args.starts, row) = keys % args.ratio == 0 ? length - args.ratio : 0;
    }
}

/// One column of some tokens. Both sums are weighted by exp(logit - largest).
struct PooledColumn {
    float largest = std::numeric_limits<float>::lowest();
    float total = 0;
    float sum = 0;
};

HALFBYTE_DEVICE PooledColumn merge_pooled(const PooledColumn& one, const PooledColumn& other) {
    const float largest = greater(one.largest, other.largest);
    const float first = exponential(one.largest - largest);
    const float second = exponential(other.largest - largest);
    return {largest, one.total * first + other.total * second,
            one.sum * first + other.sum * second};
}

/// Of the tokens that fall to this lane.
HALFBYTE_DEVICE std::array<PooledColumn, kPiece> pool_own_tokens(const PoolEntries& args, int row,
                                                                 int column) {
    constexpr int kAtOnce = 4;
    const Context context(args.batch, row);
    const int ratio = args.bias.rows;
    const int tokens = args.heads * ratio;
    const int start = context.position + 1 - tokens;

    std::array<PooledColumn, kPiece> pooled = {};
    for (int first = greater(args.batch.first_key - start, 0) + thread() % kPoolingLanes;
         first < tokens; first += kAtOnce * kPoolingLanes) {
        std::array<Words, kAtOnce> values = {};
        std::array<Piece, kAtOnce> logits = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int token = lesser(first + i * kPoolingLanes, tokens - 1);
            const int head = token / ratio;
            const std::int64_t slot = context.slot(start + token);
            values[i] = load<Words>(at(args.values, slot, head) + 2 * column);
            logits[i] =
                load_piece(at(args.bias, token % ratio) + head * args.values.width + column);
            add_to(logits[i], widen_bf16(load<Words>(at(args.gates, slot, head) + 2 * column)));
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const Piece widened = widen_bf16(values[i]);
            const bool counts = first + i * kPoolingLanes < tokens;
#pragma unroll
            for (int j = 0; j < kPiece; ++j) {
                const PooledColumn own = {logits[i][j], 1, widened[j]};
                pooled[j] = merge_pooled(pooled[j], counts ? own : PooledColumn{});
            }
        }
    }
    return pooled;
}

/// The grid is (rows, lanes of all pieces).
HALFBYTE_DEVICE void pool_entries(const PoolEntries& args, Nothing& /*shared*/) {
    const int row = block().x;
    const int index = block().y * kThreads + thread();
    const int width = args.values.width;
    if (!wave_is_below(index, width / kPiece * kPoolingLanes)) {
        return;
    }
    const int column = index / kPoolingLanes * kPiece;

    Piece entry = {};
    if (makes_entry(args.batch, row, args.bias.rows)) {
        const auto own = pool_own_tokens(args, row, lesser(column, width - kPiece));
#pragma unroll
        for (int j = 0; j < kPiece; ++j) {
            const PooledColumn all = reduce_lanes<kPoolingLanes>(own[j], merge_pooled);
            entry[j] = all.sum / all.total;
        }
    }
    if (index % kPoolingLanes == 0 && column < width) {
        write_wide_piece(args.output, row, 0, column, entry);
    }
}

/// The grid is (rows, blocks of a row), and a thread takes a slot at a time.
HALFBYTE_DEVICE void list_keys(const ListKeys& given, Nothing& /*shared*/) {
    const op::ListKeys& args = given.op;
    const int row = block().x;
    const Context tokens(args.batch, row);
    const Context recent(args.recent, row);
    const int ratio = args.ratio;
    const int finished = tokens.keys / ratio;

    const int entry_slots = args.expands ? ratio : 1;
    const int listed =
        entry_slots * (is_given(args.selected) ? lesser(finished, args.selected.width) : finished);
    const int count =
        listed + (args.window > 0 ? lesser(tokens.keys, args.window) : tokens.keys % ratio);

    const auto slot_in_entry = [&](int index) {
        int earlier = index / entry_slots;
        if (is_given(args.selected)) {
            earlier = load<int>(at(args.selected, row) + earlier) -
                      first_entry(args.batch.first_key, ratio);
        }
        const int token = args.expands ? index % entry_slots : ratio - 1;
        const auto slot =
            static_cast<int>(tokens.slot(args.batch.first_key + earlier * ratio + token));
        return args.expands ? slot : args.first_entry_slot + slot / ratio;
    };
    for (int index = block().y * kThreads + thread(); index < count;
         index += given.blocks_of_row * kThreads) {
        store<int>(at(args.slots, row) + index,
                   index < listed ? slot_in_entry(index)
                                  : recent.slot(tokens.position + 1 - count + index));
    }
    if (block().y == 0 && thread() == 0) {
        *at(args.counts, row) = count;
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
