#pragma once

#include "device/tensor.h"

namespace halfbyte {

/// The rows of one step. Each is a position of some sequence, whose pages it can reach.
struct Batch {
    Ints positions;
    Ints first_pages;  // for each row, where its sequence's page table starts in `page_tables`
    Ints page_tables;
    int page_size = 0;

    int first_key = 0;  // attention and the indexer see no position before this
    Ints read_only;     // optional: not zero for a row whose cache slot must stay as it is

    int most_keys = 0;  // optional: no row sees more

    int rows() const { return positions.rows; }

    Batch row_range(int first, int count) const {
        Batch some = *this;
        some.positions = positions.row_range(first, count);
        some.first_pages = first_pages.row_range(first, count);
        some.read_only = read_only ? read_only.row_range(first, count) : Ints{};
        return some;
    }
};

}  // namespace halfbyte
