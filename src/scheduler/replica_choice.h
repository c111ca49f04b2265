#pragma once

#include <span>

#include "scheduler/prefix_tree.h"

namespace halfbyte {

/// What one data-parallel replica offers a prompt.
struct ReplicaOffer {
    CachedPrefix prefix;
    int open_requests = 0;
    int held_pages = 0;  // by requests or by the cache
};

/// Weighs the cached share of the prompt against the load. Of replicas that are equal it takes the
/// one with the emptiest cache, and then the first from `turn`.
int choose_replica(std::span<const ReplicaOffer> offers, int prompt_tokens, int turn);

}  // namespace halfbyte
