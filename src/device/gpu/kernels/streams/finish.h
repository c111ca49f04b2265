#pragma once

// One block makes a row's logits of its slices' sums, and then its mixing, its sum and the norm.

#include "device/gpu/arguments/streams.h"
#include "device/gpu/kernels/norm.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct FinishShared {
    WaveSlots waves;
    std::array<float, kStreamSliceSums> logits;
};

/// Some neighbouring lanes make one logit. The loads and their use are apart, so that other loads
/// can start in between.
class StreamLogit {
public:
    HALFBYTE_DEVICE void fetch(const PassStreams& args, int row) {
        const op::ReadStreams& read = args.read;
        const int index = lesser(thread() / kLanesOfLogit, read.projection.rows - 1);
        const float* sums = args.sums + std::int64_t{row} * args.slices * kStreamSliceSums;
#pragma unroll
        for (int i = 0; i < kOwnSlices; ++i) {
            const float* own = sums + lesser(slice(i), args.slices - 1) * kStreamSliceSums;
            products_[i] = load<float>(own + index);
            squares_[i] = load<float>(own + kMostStreamLogits);
        }
        scale_ = load<float>(at(read.scales, 0) + lesser(index / read.streams.heads, 2));
        offset_ = load<float>(at(read.offsets, 0) + index);
    }

    HALFBYTE_DEVICE void publish(const PassStreams& args, FinishShared& shared) const {
        const float mean = total(squares_, args.slices) / args.read.projection.width;
        const float product =
            total(products_, args.slices) * inverse_root(mean + args.read.norm_epsilon);
        if (thread() % kLanesOfLogit == 0) {
            shared.logits[thread() / kLanesOfLogit] = product * scale_ + offset_;
        }
        barrier();
    }

private:
    static constexpr int kLanesOfLogit = kThreads / kStreamSliceSums;
    static constexpr int kOwnSlices = kMostStreamSlices / kLanesOfLogit;
    using OwnSums = std::array<float, kOwnSlices>;

    static HALFBYTE_DEVICE int slice(int index) {
        return index * kLanesOfLogit + thread() % kLanesOfLogit;
    }

    static HALFBYTE_DEVICE float total(const OwnSums& sums, int slices) {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kOwnSlices; ++i) {
            sum += (slice(i) < slices ? 1.0F : 0.0F) * sums[i];  // a choice would delay the load
        }
        return reduce_lanes<kLanesOfLogit>(sum, kAdd);
    }

    OwnSums products_ = {};
    OwnSums squares_ = {};
    float scale_ = 0;
    float offset_ = 0;
};

/// By one wave, with a lane for each value of the matrix.
HALFBYTE_DEVICE void make_mixing(const op::ReadStreams& args, int row, const FinishShared& shared) {
    constexpr int kSide = op::kMostStreams;
    const int streams = args.streams.heads;
    const int from = lane() / kSide;
    const int to = lane() % kSide;
    const bool is_there = from < streams && to < streams;
    const int place = is_there ? streams + from * streams + to : streams;

    // A round waits for the last, and a true division would take half of its time.
    const auto divide = [&](float value, float sum) {
        return is_there ? value * isa::reciprocal(sum) : 0;
    };
    const auto column_sum = [](float value) {
        value += swap_lanes(value, kSide);
        return value + swap_lanes(value, 2 * kSide);
    };

    const float logit = is_there ? shared.logits[streams + place] : -kInfinity;
    float value = exponential(logit - reduce_lanes<kSide>(logit, kLargest));
    value = divide(value, reduce_lanes<kSide>(value, kAdd)) + (is_there ? args.epsilon : 0);
    for (int round = 0; round < args.rounds; ++round) {
        if (round > 0) {
            value = divide(value, reduce_lanes<kSide>(value, kAdd) + args.epsilon);
        }
        value = divide(value, column_sum(value) + args.epsilon);
    }

    if (is_there) {
        store(at(args.mixing, row) + place, value);
    }
    if (lane() < streams) {
        store(at(args.mixing, row) + lane(), 2 * sigmoid(shared.logits[streams + lane()]));
    }
}

/// A thread's pieces of every stream, as many as it loads at once.
class StreamPieces {
public:
    static constexpr int kCount = 2;
    static constexpr int kColumns = kCount * kThreads * kPiece;  // of the whole block

    HALFBYTE_DEVICE void fetch(const Floats& streams, int row, int first) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
#pragma unroll
            for (int stream = 0; stream < op::kMostStreams; ++stream) {
                pieces_[i][stream] =
                    load_piece(at(streams, row, lesser(stream, streams.heads - 1)) +
                               lesser(column(first, i), streams.width - kPiece));
            }
        }
    }

    HALFBYTE_DEVICE void write_sums(const Floats& output, int row, int first, Float4 weights,
                                    float& squares) const {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            Piece sum = {};
#pragma unroll
            for (int stream = 0; stream < op::kMostStreams; ++stream) {
                add_to(sum, pieces_[i][stream], weights[stream]);
            }
            const bool is_there = column(first, i) < output.width;
            add_squares(squares, is_there ? sum : Piece{});
            if (is_there) {
                store_piece(at(output, row) + column(first, i), sum);
            }
        }
    }

private:
    static HALFBYTE_DEVICE int column(int first, int index) {
        return first + (index * kThreads + thread()) * kPiece;
    }

    std::array<std::array<Piece, op::kMostStreams>, kCount> pieces_ = {};
};

HALFBYTE_DEVICE Float4 stream_weights(const op::ReadStreams& args, const FinishShared& shared) {
    const int streams = args.streams.heads;
    Float4 weights = {};
#pragma unroll
    for (int stream = 0; stream < op::kMostStreams; ++stream) {
        const float weight = is_given(args.projection)
                                 ? sigmoid(shared.logits[stream]) + args.epsilon
                                 : 1.0F / streams;
        weights[stream] = stream < streams ? weight : 0;
    }
    return weights;
}

HALFBYTE_DEVICE void finish_row(const PassStreams& args, int row, FinishShared& shared) {
    const op::ReadStreams& read = args.read;
    const int width = read.streams.width;

    // The streams are on their way during Sinkhorn's rounds.
    StreamPieces pieces;
    if (is_given(read.projection)) {
        StreamLogit logit;
        logit.fetch(args, row);
        pieces.fetch(read.streams, row, 0);
        logit.publish(args, shared);
    } else {
        pieces.fetch(read.streams, row, 0);
    }
    if (is_given(read.mixing) && wave() == 0) {
        make_mixing(read, row, shared);
    }

    const Float4 weights = stream_weights(read, shared);
    float squares = 0;
    for (int first = 0; first < width; first += StreamPieces::kColumns) {
        if (first > 0) {
            pieces.fetch(read.streams, row, first);
        }
        pieces.write_sums(read.output, row, first, weights, squares);
    }
    if (args.norm.weight == nullptr) {
        return;
    }

    const Normalize& norm = reread(args.norm);
    const float scale = find_scale(norm, squares, shared.waves);
    for (int piece = thread(); wave_is_below(piece, width / kPiece); piece += kThreads) {
        const Piece sum = load_piece(at(read.output, row) + lesser(piece * kPiece, width - kPiece));
        write_normed(norm, row, 0, piece * kPiece, sum, scale);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
