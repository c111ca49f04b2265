#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/runner/dry_run.h"
#include "toolkit/plan/hardware.h"
#include "toolkit/plan/key_pattern.h"

namespace halfbyte::plan {

/// One attention group's part of a step. It may be an average, with fractions.
struct StepShape {
    double rows = 0;
    double picks = 0;
    double drafting = 0;  // sequences
    int draft_steps = 0;

    // In the average layer that has any.
    KeyReads attended;
    KeyReads scanned;  // by the indexer
    KeyReads states;   // recurrent ones: each row reads its sequence's

    KeyReads attended_by_draft;
    KeyReads scanned_by_draft;
};

/// Seconds by rows, between measured counts and beyond the last.
class Curve {
public:
    void add(double rows, double seconds) { points_.emplace_back(rows, seconds); }
    double at(double rows) const;

private:
    std::vector<std::pair<double, double>> points_ = {{0, 0}};
};

/// The time of any step in one layout. Dry runs of the real forward pass give its ops, launches
/// and exchanges at some sizes. An op costs its roofline on the hardware, and a launch a fixed
/// time.
class StepCosts {
public:
    /// `sizing` is the dry run's.
    StepCosts(DryRun& dry_run, const ModelConfig& config, const Layout& layout,
              const SizingOptions& sizing, const Hardware& hardware);

    /// Adds `copies` sequences, each with `rows` rows from position `start`.
    void add_rows(StepShape& shape, double start, double rows, double picks, int draft_steps,
                  double copies = 1) const;

    /// Takes a shape for each attention group.
    double seconds(std::span<const StepShape> groups) const;

    /// On one GPU, to decode and sample one row. Drafts are not counted.
    int launches_per_pass() const { return launches_per_pass_; }

private:
    struct KeyCost {
        double memory = 0;      // for a distinct key
        double arithmetic = 0;  // for a read

        double seconds(const KeyReads& keys) const {
            return std::max(memory * keys.distinct, arithmetic * keys.all);
        }
    };

    /// Layers that read alike.
    struct Layers {
        KeyPattern pattern;
        double attention_share = 0;  // of those that attend
        double indexer_share = 0;    // of those with an indexer
    };

    void group_layers(const ModelConfig& config);
    void price_keys(DryRun& dry_run, int depth, const Hardware& hardware);

    std::vector<Layers> layers_;
    std::optional<KeyPattern> draft_pattern_;
    int launches_per_pass_ = 0;
    Curve own_;
    Curve shared_;
    Curve picks_;
    Curve draft_step_;
    Curve scored_by_peers_;  // not seconds, but a share of the indexer's rows
    KeyCost attention_;      // of all layers
    KeyCost indexer_;
    KeyCost states_;
    KeyCost one_attention_;
    KeyCost one_indexer_;
};

}  // namespace halfbyte::plan
