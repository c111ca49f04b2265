#include "scheduler/chunk_shares.h"

#include <algorithm>
#include <iterator>
#include <span>

namespace halfbyte {
namespace {

struct Part {
    Tenant* tenant = nullptr;
    std::vector<Running*> prefills;
    std::int64_t wanted = 0;
    int rows = 0;
};

std::vector<Part> parts_in_turn(std::vector<Running*> prefills) {
    std::ranges::stable_sort(prefills, {},
                             [](Running* each) { return each->tenant->last_prefilled; });
    std::vector<Part> parts;
    for (Running* prefill : prefills) {
        if (parts.empty() || parts.back().tenant != prefill->tenant) {
            parts.push_back({prefill->tenant});
        }
        parts.back().prefills.push_back(prefill);
        parts.back().wanted += prefill->sequence.ready();
    }
    return parts;
}

void share_equally(std::span<Part> parts, int rows) {
    const auto wants_more = [](const Part& part) { return part.rows < part.wanted; };
    while (rows > 0 && std::ranges::any_of(parts, wants_more)) {
        const auto each =
            std::max<std::int64_t>(1, rows / std::ranges::count_if(parts, wants_more));
        for (Part& part : parts) {
            const auto more = std::min<std::int64_t>({each, part.wanted - part.rows, rows});
            part.rows += static_cast<int>(more);
            rows -= static_cast<int>(more);
        }
    }
}

/// Returns how many of the rows were taken.
int give_in_order(std::span<Running* const> prefills, int rows) {
    int given = 0;
    for (Running* prefill : prefills) {
        const int more = std::min(prefill->sequence.ready() - prefill->rows, rows - given);
        prefill->rows += more;
        given += more;
    }
    return given;
}

void share_part(const Part& part) {
    std::vector<Running*> overtakers;
    std::ranges::copy_if(part.prefills, std::back_inserter(overtakers), &Running::overtakes);
    std::ranges::stable_sort(overtakers, {}, [](Running* each) { return each->sequence.ready(); });

    // An odd row goes to each side in turn, since it may be the only one.
    bool& rounds_up = part.tenant->overtakers_round_up;
    const int given_first = give_in_order(overtakers, (part.rows + (rounds_up ? 1 : 0)) / 2);
    rounds_up = rounds_up != (part.rows % 2 == 1);
    give_in_order(part.prefills, part.rows - given_first);
}

}  // namespace

void share_chunk(std::vector<Running*> prefills, int chunk, std::uint64_t& clock) {
    std::vector<Part> parts = parts_in_turn(std::move(prefills));
    share_equally(parts, chunk);

    // Whoever got an odd row is last in line for the next.
    std::ranges::stable_sort(parts, {}, &Part::rows);
    for (const Part& part : parts) {
        if (part.rows > 0) {
            part.tenant->last_prefilled = ++clock;
            share_part(part);
        }
    }
}

}  // namespace halfbyte
