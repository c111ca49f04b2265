#pragma once

// Hyper-connections. The residual is several streams, which are the heads of a float32 tensor.

#include "device/tensor.h"

namespace halfbyte::op {

inline constexpr int kMostStreams = 4;

/// Of a row of `mixing`: a weight for each stream, and then a matrix, [from][to].
constexpr int mixing_width(int streams) {
    return streams + streams * streams;
}

inline Floats optional_rows(const Floats& tensor, int first, int count) {
    return tensor ? tensor.row_range(first, count) : tensor;
}

/// Each stream becomes its weight times the update, plus its mixture of the streams.
struct WriteStreams {
    Floats update;
    Floats mixing;  // without it, each stream becomes the update
    Floats streams;
    bool adds = false;  // or, with this, has it added

    WriteStreams row_range(int first, int count) const {
        return {optional_rows(update, first, count), optional_rows(mixing, first, count),
                optional_rows(streams, first, count), adds};
    }
};

/// Makes a weighted sum of the streams, and the mixing for the update that will follow from it.
///
/// All streams together get an RMS norm without weights, and are projected. The results are scaled
/// and offset, and are logits for the sum's weights, the update's weights and the matrix:
///
///     sigmoid + epsilon;  2 * sigmoid;  a softmax over each row, + epsilon
///
/// Sinkhorn's rounds then divide the matrix's columns, and from the second round first its rows, by
/// their sums + epsilon.
struct ReadStreams {
    Floats streams;

    Floats projection;  // a row for each logit. Without it, the output is the streams' mean
    Floats scales;      // one for each kind of logit
    Floats offsets;
    float norm_epsilon = 0;
    float epsilon = 0;
    int rounds = 0;

    Floats mixing;  // optional. Without it, there are only the sum's logits
    Floats output;  // float32

    ReadStreams row_range(int first, int count) const {
        ReadStreams some = *this;
        some.streams = streams.row_range(first, count);
        some.mixing = optional_rows(mixing, first, count);
        some.output = optional_rows(output, first, count);
        return some;
    }
};

}  // namespace halfbyte::op
