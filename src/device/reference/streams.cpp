#include <algorithm>

#include "device/host/functions.h"
#include "device/host/host_view.h"
#include "device/host/stream_weights.h"
#include "device/reference/definitions.h"

namespace halfbyte::reference {
namespace {

Vector stream_logits(const op::ReadStreams& args, int row) {
    const int streams = args.streams.heads;
    Vector all;
    for (int stream = 0; stream < streams; ++stream) {
        std::ranges::copy(at(args.streams, row, stream), std::back_inserter(all));
    }
    const float scale = inverse_rms(all, args.norm_epsilon);

    Vector logits(args.projection.rows);
    for (int i = 0; i < args.projection.rows; ++i) {
        logits[i] = stream_logit(args, i, dot(all, at(args.projection, i)) * scale);
    }
    return logits;
}

}  // namespace

void define(const op::WriteStreams& args) {
    const int streams = args.streams.heads;
    for (int row = 0; row < args.streams.rows; ++row) {
        std::vector<Vector> written(streams, Vector(args.streams.width));
        for (int to = 0; to < streams; ++to) {
            add_scaled(written[to], args.mixing ? at(args.mixing, row)[to] : 1,
                       at(args.update, row));
            for (int from = 0; from < streams && args.mixing; ++from) {
                add_scaled(written[to], at(args.mixing, row)[streams + from * streams + to],
                           at(args.streams, row, from));
            }
            if (args.adds) {
                add_scaled(written[to], 1, at(args.streams, row, to));
            }
        }
        for (int to = 0; to < streams; ++to) {
            std::ranges::copy(written[to], at(args.streams, row, to).begin());
        }
    }
}

void define(const op::ReadStreams& args) {
    const int streams = args.streams.heads;
    for (int row = 0; row < args.streams.rows; ++row) {
        const Vector logits = args.projection ? stream_logits(args, row) : Vector{};

        const auto output = at(args.output, row);
        std::ranges::fill(output, 0);
        for (int stream = 0; stream < streams; ++stream) {
            const float weight = args.projection ? sigmoid(logits[stream]) + args.epsilon
                                                 : 1 / static_cast<float>(streams);
            add_scaled(output, weight, at(args.streams, row, stream));
        }

        if (args.mixing) {
            std::ranges::copy(std::span(logits).subspan(streams), at(args.mixing, row).begin());
            make_mixing(args, at(args.mixing, row));
        }
    }
}

}  // namespace halfbyte::reference
