#pragma once

#include <memory>
#include <span>

#include "base/constraint.h"

namespace halfbyte {

/// `others`, which may be null, and no stop token among the first `tokens` of the output. Where
/// nothing but a stop token could follow, `others` alone decides.
std::shared_ptr<const Constraint> with_min_tokens(std::shared_ptr<const Constraint> others,
                                                  int tokens, std::span<const TokenId> stop_tokens,
                                                  int vocab_size);

}  // namespace halfbyte
