#include "device/host/stream_weights.h"

#include <algorithm>

#include "device/host/functions.h"
#include "device/host/host_view.h"

namespace halfbyte {
namespace {

/// A line is a row or a column: its values are `along` apart, and the lines `across`.
void divide_lines(std::span<float> matrix, int side, int along, int across, float epsilon) {
    for (int line = 0; line < side; ++line) {
        float sum = 0;
        for (int i = 0; i < side; ++i) {
            sum += matrix[line * across + i * along];
        }
        for (int i = 0; i < side; ++i) {
            matrix[line * across + i * along] /= sum + epsilon;
        }
    }
}

}  // namespace

float stream_logit(const op::ReadStreams& args, int index, float product) {
    const int kind = std::min(index / args.streams.heads, 2);
    return product * at(args.scales, 0)[kind] + at(args.offsets, 0)[index];
}

void make_mixing(const op::ReadStreams& args, std::span<float> mixing) {
    const int streams = args.streams.heads;
    for (float& weight : mixing.first(streams)) {
        weight = 2 * sigmoid(weight);
    }

    const auto matrix = mixing.subspan(streams);
    for (int from = 0; from < streams; ++from) {
        softmax(matrix.subspan(from * streams, streams));
    }
    for (float& value : matrix) {
        value += args.epsilon;
    }
    for (int round = 0; round < args.rounds; ++round) {
        if (round > 0) {
            divide_lines(matrix, streams, 1, streams, args.epsilon);
        }
        divide_lines(matrix, streams, streams, 1, args.epsilon);
    }
}

}  // namespace halfbyte
