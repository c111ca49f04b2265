#pragma once

// Upper bounds of the memory that a generation holds, with the allocator's overhead and the spare
// room of what grows.

#include <cstddef>

#include "engine/executor.h"
#include "runtime/request.h"

namespace halfbyte {

/// Of a token that is kept with its score and `top` alternatives.
std::size_t scored_token_bytes(int top);

/// What the engine, the queue of updates and the decoders hold before any token is generated.
std::size_t starting_bytes(const GenerationRequest& request, const Capacity& capacity);

/// What the engine adds to that for each token.
std::size_t engine_token_bytes(const Capacity& capacity);

}  // namespace halfbyte
