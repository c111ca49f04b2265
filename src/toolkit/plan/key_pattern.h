#pragma once

#include "model/config.h"

namespace halfbyte::plan {

/// Keys that some rows read: all of their reads together, and how many different ones.
struct KeyReads {
    double all = 0;
    double distinct = 0;

    void add(const KeyReads& other, double times) {
        all += times * other.all;
        distinct += times * other.distinct;
    }
};

/// Which keys the rows of a layer read. The rows are those of one sequence, from position `start`
/// up to `end`. Both may be averages, and a pool counts as part of an entry until it is finished.
class KeyPattern {
public:
    /// For any kind of attention but the delta rule.
    KeyPattern(const ModelConfig& config, const LayerConfig& layer);

    KeyReads attended(double start, double end) const;

    /// By its indexer. A row that may keep every key scans none.
    KeyReads scanned(double start, double end) const;

    bool operator==(const KeyPattern&) const = default;

private:
    int window_ = 0;
    double far_tokens_ = 0;   // the most that a row reads besides its window
    int tokens_in_key_ = 1;   // of those
    double tail_ = 0;         // the tokens that it reads on top, on average
    int tokens_in_scan_ = 0;  // of one of the indexer's keys; 0 without an indexer
};

}  // namespace halfbyte::plan
