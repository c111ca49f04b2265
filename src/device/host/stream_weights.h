#pragma once

// What `ReadStreams` makes of a row's few logits.

#include <span>

#include "device/ops.h"

namespace halfbyte {

/// `product` is that of the normalised streams with the projection's row `index`.
float stream_logit(const op::ReadStreams& args, int index, float product);

/// Turns the logits that follow the sum's into a row of `mixing`, in place.
void make_mixing(const op::ReadStreams& args, std::span<float> mixing);

}  // namespace halfbyte
