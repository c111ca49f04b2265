#include "scheduler/replica_choice.h"

#include <algorithm>
#include <utility>

namespace halfbyte {
namespace {

// A prompt that is all cached stays with its replica until that has twice the requests of the least
// loaded, and this many more.
constexpr int kSlack = 8;

}  // namespace

int choose_replica(std::span<const ReplicaOffer> offers, int prompt_tokens, int turn) {
    const int least = std::ranges::min(offers, {}, &ReplicaOffer::open_requests).open_requests;
    const auto cost = [&](int index) {
        const ReplicaOffer& offer = offers[index];
        // A prefix that many prompts share, such as a system prompt, is worth a copy on every
        // replica; a conversation's own history is not.
        const int sharers = std::clamp(offer.prefix.branches, 1, kSlack);
        const double saved = static_cast<double>(offer.prefix.tokens) / prompt_tokens / sharers;
        const double crowding = static_cast<double>(offer.open_requests - least) / (kSlack + least);
        return std::pair(crowding - saved, offer.held_pages);
    };

    const auto count = static_cast<int>(offers.size());
    int best = turn % count;
    for (int step = 1; step < count; ++step) {
        const int index = (turn + step) % count;
        best = cost(index) < cost(best) ? index : best;
    }
    return best;
}

}  // namespace halfbyte
