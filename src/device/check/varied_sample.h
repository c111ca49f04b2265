#pragma once

#include <optional>
#include <span>
#include <string>

#include "device/backend.h"

namespace halfbyte {

/// Seeded rows that differ in the shape of their logits and in all that a pick offers. With peers,
/// it has the slice of their `member`, padded with NaN.
op::Sample varied_sample(Backend& backend, int rows, int vocab_size, const op::Peers& peers = {},
                         int member = 0);

/// Tokens must be the same, and log-probabilities close.
std::optional<std::string> find_wrong_pick(std::span<const op::Picked> got,
                                           std::span<const op::Picked> wanted);

}  // namespace halfbyte
