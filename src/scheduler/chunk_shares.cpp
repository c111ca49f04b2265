#include "scheduler/chunk_shares.h"

#include <algorithm>
#include <iterator>
#include <span>

namespace halfbyte {
namespace {

struct Part {
    Tenant* tenant = nullptr;
    std::vector<Running*> readers;
    std::int64_t wanted = 0;
    int rows = 0;
};

std::vector<Part> parts_in_turn(std::vector<Running*> readers) {
    std::ranges::stable_sort(readers, {}, [](Running* each) { return each->tenant->last_read; });
    std::vector<Part> parts;
    for (Running* reader : readers) {
        if (parts.empty() || parts.back().tenant != reader->tenant) {
            parts.push_back({reader->tenant});
        }
        parts.back().readers.push_back(reader);
        parts.back().wanted += reader->sequence.ready();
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
int give_in_order(std::span<Running* const> readers, int rows) {
    int given = 0;
    for (Running* reader : readers) {
        const int more = std::min(reader->sequence.ready() - reader->rows, rows - given);
        reader->rows += more;
        given += more;
    }
    return given;
}

void deal_part(const Part& part) {
    std::vector<Running*> passers;
    std::ranges::copy_if(part.readers, std::back_inserter(passers), &Running::passes);
    std::ranges::stable_sort(passers, {}, [](Running* each) { return each->sequence.ready(); });

    // An odd row goes to each side in turn, since it may be the only one.
    bool& rounds_up = part.tenant->passers_round_up;
    const int passed = give_in_order(passers, (part.rows + (rounds_up ? 1 : 0)) / 2);
    rounds_up = rounds_up != (part.rows % 2 == 1);
    give_in_order(part.readers, part.rows - passed);
}

}  // namespace

void deal_chunk(std::vector<Running*> readers, int chunk, std::uint64_t& clock) {
    std::vector<Part> parts = parts_in_turn(std::move(readers));
    share_equally(parts, chunk);

    // Whoever got an odd row is last in line for the next.
    std::ranges::stable_sort(parts, {}, &Part::rows);
    for (const Part& part : parts) {
        if (part.rows > 0) {
            part.tenant->last_read = ++clock;
            deal_part(part);
        }
    }
}

}  // namespace halfbyte
