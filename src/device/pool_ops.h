#pragma once

// Pooled keys. From the batch's first key, each `ratio` tokens in a row are pooled into one entry.
// It lies in the page of the last of them, so it depends on no later page. A page holds a whole
// number of entries.

#include "device/batch.h"
#include "device/cache.h"

namespace halfbyte {

/// An entry's number is the position of its last token, divided by the ratio.
constexpr int first_entry(int first_key, int ratio) {
    return (first_key + ratio - 1) / ratio;
}

namespace op {

/// What makes a `Batch` of entries of one of tokens.
struct LocateEntries {
    Batch batch;
    int ratio = 1;
    Ints last_entries;  // the last that a row sees, or the number before the first
    Ints read_only;     // not zero unless the row finishes that entry, and is not read-only itself
    Ints starts;        // the position of its first token, if the row finishes it, and else 0

    Batch entries() const {
        return {.positions = last_entries,
                .first_pages = batch.first_pages,
                .page_tables = batch.page_tables,
                .page_size = batch.page_size / ratio,
                .first_key = first_entry(batch.first_key, ratio),
                .read_only = read_only,
                .most_keys = (batch.most_keys + ratio - 1) / ratio};
    }
};

/// For a row that finishes an entry and is not read-only: the mean of its tokens' cached values,
/// weighted in each column by the softmax of their gates plus a bias. Other rows get zeros.
///
/// If the caches have two heads, the entry takes the second head of its own tokens, after the first
/// head of the previous entry's, if there is one.
struct Pool {
    Batch batch;
    Cache values;  // never FP8
    Cache gates;
    Floats bias;  // a row for each of an entry's tokens, as wide as all heads
    Floats output;

    int ratio() const { return bias.rows; }
};

/// Lists the slots that `Attend` is to read: first for the entries, and then the recent tokens'.
struct ListKeys {
    Batch batch;
    int ratio = 1;
    Ints selected;  // optional: the entries, as `SelectKeys` gives positions. Else all that it sees

    bool expands = false;      // an entry stands for the slots of its tokens
    int first_entry_slot = 0;  // or else for its own, after so many

    Batch recent;    // the same rows, in the pages of the recent tokens
    int window = 0;  // how many those are, up to the row's own. With 0, those in no entry yet

    Ints slots;
    Ints counts;
};

}  // namespace op
}  // namespace halfbyte
