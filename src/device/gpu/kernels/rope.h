#pragma once

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The grid is (rows).
HALFBYTE_DEVICE void rope_angles(const op::RopeAngles& args, Nothing& /*shared*/) {
    const int pairs = args.frequencies.width;
    const auto position = static_cast<float>(*at(args.positions, block().x));
    float* output = at(args.output, block().x);
    for (int j = thread(); j < pairs; j += kThreads) {
        // The product is rounded to float32, as it was in training.
        const Turn turn = turn_by(position * at(args.frequencies, 0)[j]);
        output[j] = turn.cosine * args.magnitude;
        output[pairs + j] = turn.sine * args.magnitude;
    }
}

/// The grid is (rows, pairs of all heads).
HALFBYTE_DEVICE void rotate(const op::Rotate& args, Nothing& /*shared*/) {
    const int pairs = args.input.width / 2;
    const int index = block().y * kThreads + thread();
    if (index >= pairs * args.input.heads) {
        return;
    }
    const int j = index % pairs;
    const bool adjacent = args.pairing == RopePairing::adjacent;
    const int place = adjacent ? 2 * j : j;
    const int partner = place + (adjacent ? 1 : pairs);

    const float cosine = at(args.angles, block().x)[j];
    const float sine = at(args.angles, block().x)[pairs + j];
    const float* input = at(args.input, block().x, index / pairs);
    const float first = input[place];
    const float second = input[partner];
    float* output = at(args.output, block().x, index / pairs);
    output[place] = first * cosine - second * sine;
    output[partner] = second * cosine + first * sine;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
