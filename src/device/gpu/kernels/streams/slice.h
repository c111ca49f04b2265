#pragma once

// A block keeps its slice of the projection in registers, and takes its rows a few at a turn. It
// mixes them, and hands them to all its threads through shared memory. The next turn's loads are in
// flight while it multiplies.
//
// Streams and columns that a model lacks are zeros here, so there is one order of adding.

#include "device/gpu/arguments/streams.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

using op::kMostStreams;

/// A thread holds four neighbouring columns of every stream, and a slice has so many such places.
using StreamColumns = std::array<Float4, kMostStreams>;
inline constexpr int kSlicePlaces = kStreamSliceWidth / 4;
static_assert(kStreamTurnRows * kSlicePlaces == kThreads && kSlicePlaces == kStreamSliceSums);

/// In the product, four neighbouring lanes add up their places, and the logits are dealt to groups
/// of such lanes.
inline constexpr int kSliceQuads = kSlicePlaces / 4;
inline constexpr int kLogitGroups = kThreads / kSlicePlaces;
inline constexpr int kOwnLogits = kMostStreamLogits / kLogitGroups;

struct SliceShared {
    static constexpr bool kStartsEarly = true;
    static constexpr int kResidentBlocks = 2;

    struct Row {
        std::array<std::array<Float4, kSlicePlaces>, kMostStreams> values;
        std::array<std::array<float, kMostStreamLogits>, kSliceQuads> sums;
        std::array<float, kSlicePlaces> mixing;  // as for the most streams
    };
    std::array<Row, kStreamTurnRows> rows;
};

HALFBYTE_DEVICE void wait_for_inputs() {
#ifdef HALFBYTE_CHIP_IS_NVIDIA
    isa::wait_for_earlier_kernels();
#endif
}

HALFBYTE_DEVICE float add_products(float sum, const StreamColumns& left,
                                   const StreamColumns& right) {
#pragma unroll
    for (int i = 0; i < 4 * kMostStreams; ++i) {
        sum = __builtin_fmaf(left[i / 4][i % 4], right[i / 4][i % 4], sum);
    }
    return sum;
}

/// A thread's share of the projection. Without one it loads anything, since after a branch it would
/// wait for these loads before it starts the next.
class SliceProjection {
public:
    HALFBYTE_DEVICE explicit SliceProjection(const op::ReadStreams& args) {
        const Floats& streams = args.streams;
        const int column = lesser(block().x * kStreamSliceWidth + 4 * place(), streams.width - 4);
        const Floats& from = is_given(args.projection) ? args.projection : streams;
#pragma unroll
        for (int i = 0; i < kOwnLogits; ++i) {
            const float* row = at(from, lesser(logit(i), from.rows - 1));
#pragma unroll
            for (int stream = 0; stream < kMostStreams; ++stream) {
                weights_[i][stream] =
                    load<Float4>(row + lesser(stream, streams.heads - 1) * streams.width + column);
            }
        }
    }

    HALFBYTE_DEVICE void multiply(SliceShared::Row& row) const {
        StreamColumns values = {};
#pragma unroll
        for (int stream = 0; stream < kMostStreams; ++stream) {
            values[stream] = row.values[stream][place()];
        }
        std::array<float, kOwnLogits> sums = {};
#pragma unroll
        for (int i = 0; i < kOwnLogits; ++i) {
            sums[i] = reduce_lanes<4>(add_products(0, weights_[i], values), kAdd);
        }
        if (thread() % 4 == 0) {
#pragma unroll
            for (int i = 0; i < kOwnLogits; ++i) {
                row.sums[place() / 4][logit(i)] = sums[i];
            }
        }
    }

private:
    static HALFBYTE_DEVICE int place() { return thread() / (4 * kLogitGroups) * 4 + thread() % 4; }

    static HALFBYTE_DEVICE int logit(int index) {
        return index * kLogitGroups + thread() / 4 % kLogitGroups;
    }

    std::array<StreamColumns, kOwnLogits> weights_ = {};
};

/// A thread's place in one row of each turn. No load depends on a branch or on another load.
class SlicePlace {
public:
    HALFBYTE_DEVICE explicit SlicePlace(const PassStreams& args)
        : args_(args), column_(block().x * kStreamSliceWidth + 4 * place()) {}

    static HALFBYTE_DEVICE int place() { return thread() % kSlicePlaces; }

    HALFBYTE_DEVICE void fetch(int row) {
        const Floats& streams = args_.read.streams;
        const int column = lesser(column_, streams.width - 4);
#pragma unroll
        for (int stream = 0; stream < kMostStreams; ++stream) {
            streams_[stream] =
                load<Float4>(at(streams, row, lesser(stream, streams.heads - 1)) + column);
        }

        const int room = value_room(args_.update.encoding);
        const std::byte* update = at(args_.update, row) + room * column;
        update_ = {load<std::uint64_t>(update), load<std::uint64_t>(update + 4 * room - 8)};

        const Floats& mixing = is_given(args_.write.mixing) ? args_.write.mixing : streams;
        const int index = source() * streams.heads + target();
        weight_ = load<float>(at(mixing, row) + lesser(index, op::mixing_width(streams.heads) - 1));
    }

    /// What was fetched, after the write. The whole wave must call it.
    HALFBYTE_DEVICE StreamColumns write(int row, bool is_row, SliceShared::Row& shared) const {
        const op::WriteStreams& args = args_.write;
        const Floats& streams = args_.read.streams;
        const bool writes = is_given(args.update);
        const bool reads = !writes || is_given(args.mixing) || args.adds;
        const auto is_there = [&](int stream) {
            return is_row && column_ < streams.width && stream < streams.heads;
        };

        StreamColumns values = {};
#pragma unroll
        for (int stream = 0; stream < kMostStreams; ++stream) {
            values[stream] = reads && is_there(stream) ? streams_[stream] : Float4{};
        }
        if (!writes) {
            return values;
        }

        shared.mixing[place()] = own_weight();
        isa::sync_wave();
        StreamColumns mixed = {};
#pragma unroll
        for (int to = 0; to < kMostStreams; ++to) {
            Float4 sum = shared.mixing[to] * update();
#pragma unroll
            for (int i = 0; i < 4 * kMostStreams; ++i) {
                sum[i % 4] = __builtin_fmaf(shared.mixing[(1 + i / 4) * kMostStreams + to],
                                            values[i / 4][i % 4], sum[i % 4]);
            }
            if (is_there(to)) {
                store(at(streams, row, to) + column_, mixed[to] = sum);
            }
        }
        return mixed;
    }

private:
    // Each place fetches one weight of the mixing. The first source is the update.
    static HALFBYTE_DEVICE int source() { return place() / kMostStreams; }
    static HALFBYTE_DEVICE int target() { return place() % kMostStreams; }

    HALFBYTE_DEVICE float own_weight() const {
        const op::WriteStreams& args = args_.write;
        const float plain = source() == 0 ? 1 : 0;
        const float added = args.adds && source() == 1 + target() ? 1 : 0;
        return (is_given(args.mixing) ? weight_ : plain) + added;
    }

    HALFBYTE_DEVICE Float4 update() const {
        const Piece widened = widen_bf16(std::bit_cast<Words>(update_));
        return args_.update.encoding == Encoding::f32
                   ? std::bit_cast<Float4>(update_)
                   : Float4{widened[0], widened[1], widened[2], widened[3]};
    }

    const PassStreams& args_;
    int column_;
    StreamColumns streams_ = {};
    std::array<std::uint64_t, 2> update_ = {};
    float weight_ = 0;
};

HALFBYTE_DEVICE float add_quads(const SliceShared::Row& row, int logit) {
    float sum = 0;
#pragma unroll
    for (const auto& quad : row.sums) {
        sum += quad[logit];
    }
    return sum;
}

/// The grid is (slices, runs of rows).
HALFBYTE_DEVICE void project_streams(const PassStreams& args, SliceShared& shared) {
    const SliceProjection projection(args.read);
    wait_for_inputs();

    const bool projects = is_given(args.read.projection);
    const int start = block().y * args.rows_of_block;
    const int end = lesser(start + args.rows_of_block, args.read.streams.rows);
    const int row_in_turn = thread() / kSlicePlaces;
    const int place = SlicePlace::place();
    SliceShared::Row& own = shared.rows[row_in_turn];

    SlicePlace columns(args);
    columns.fetch(lesser(start + row_in_turn, end - 1));
    for (int first = start; first < end; first += kStreamTurnRows) {
        const int row = first + row_in_turn;
        const StreamColumns values = columns.write(row, row < end, own);
        columns.fetch(lesser(row + kStreamTurnRows, end - 1));
#pragma unroll
        for (int stream = 0; stream < kMostStreams; ++stream) {
            own.values[stream][place] = values[stream];
        }
        const float squares = reduce_lanes<kSlicePlaces>(add_products(0, values, values), kAdd);
        barrier();

        for (int i = 0; projects && i < lesser(end - first, +kStreamTurnRows); ++i) {
            projection.multiply(shared.rows[i]);
        }
        barrier();

        if (projects && row < end) {
            const std::int64_t slice = std::int64_t{row} * args.slices + block().x;
            store(args.sums + slice * kStreamSliceSums + place,
                  place < kMostStreamLogits ? add_quads(own, place) : squares);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
