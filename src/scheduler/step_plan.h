#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/request.h"
#include "scheduler/speculation.h"

namespace halfbyte {

enum class PageId : std::int32_t {};

/// Stands for a token that the host does not know yet. As an entry's first token, it is the last
/// one that the request's previous step samples. Any others are that step's drafts.
inline constexpr TokenId kPendingToken = -1;

/// Some of a window group's page table, from place `first`. Pages before the window are never read.
struct WindowPatch {
    int first = 0;
    std::vector<PageId> pages;
};

inline constexpr int kSnapshotsOfEntry = 4;

/// What becomes of a sequence's recurrent state, which belongs to its request slot.
struct StatePlan {
    struct Snapshot {
        int position = 0;  // it has taken in the tokens before this
        PageId page{};
    };

    std::optional<PageId> source;  // a snapshot that is copied to it first
    int held = 0;                  // the tokens that it has taken in
    int settled = 0;               // it is left after so many of the rows, or before them

    /// Each is made only if the state gets that far.
    std::vector<Snapshot> snapshots;
};

/// One sequence's share of a step: a row for each of `tokens`, at positions from `start`.
struct PlanEntry {
    RequestId request{};
    int request_slot = 0;  // below the limit on running requests, and fixed while the sequence runs
    int start = 0;
    std::vector<TokenId> tokens;

    /// Its page table covers every position up to the last row's. That is the first `kept_pages`
    /// that earlier plans gave this request slot, and then `pages`.
    std::vector<PageId> pages;
    int kept_pages = 0;

    std::vector<WindowPatch> windows;  // for each group, what earlier plans have not given
    StatePlan state;

    /// Prompt scoring: row `first_scored_row + i` reports the log-probability of `targets[i]`.
    int first_scored_row = 0;
    std::vector<TokenId> targets;

    bool samples = false;  // whether the last row picks the next token
    int prompt_length = 0;
    std::shared_ptr<const Sampling> sampling;

    /// How many of `tokens`, at their end, are drafts. The row before them samples as well as
    /// their own, and the samples count up to the first that is not the next row's token.
    int drafts = 0;

    std::vector<SharedMask> masks;  // one for each row that samples, or none
    bool awaits_masks = false;      // they depend on a pending token, and come as `LateMasks`

    // The rest is for the MTP layer.

    /// Drafts of earlier steps that may yet be accepted. The rows lie one position further on for
    /// each that is, which only the device knows in time. The table covers them all.
    int slack = 0;

    /// The first row is run only for its hidden state: its KV slot is filled already, and may be
    /// shared.
    bool replays = false;
    int mtp_entries = 0;  // to make, for the positions up to the last row's
    int kept_states = 0;  // if it makes none: hidden states that earlier steps have kept
    int next_drafts = 0;  // to propose after the sampled tokens; the table covers their rows too

    int end() const { return start + static_cast<int>(tokens.size()); }

    /// The positions that its page tables must cover.
    int reach() const { return end() + slack + next_drafts; }

    /// The device must find where its accepted rows end, to go on from there.
    bool is_chain() const { return drafts > 0 || next_drafts > 0 || slack > 0; }
};

/// A copy between a page of the device and a place in host memory.
struct PageMove {
    PageId page{};
    int place = 0;
    bool to_host = false;
    int group = 0;  // the main pages, then each window group, and then the snapshots
};

struct StepPlan {
    std::vector<PlanEntry> entries;
    std::vector<PageMove> moves;  // made in order, before the entries run

    bool awaits_masks() const { return std::ranges::any_of(entries, &PlanEntry::awaits_masks); }
};

/// For each entry of a plan, the masks that it awaited, or none.
using LateMasks = std::vector<std::vector<SharedMask>>;

struct OutputEntry {
    std::vector<ScoredToken> scores;   // one for each target
    std::vector<ScoredToken> sampled;  // if the entry samples: the accepted drafts, and one more
    std::vector<ScoredToken> drafts;   // one for each of `next_drafts`
    bool finite = true;                // false if the logits held a NaN or an infinity
};

struct StepOutput {
    std::vector<OutputEntry> entries;  // in the plan's order
    double seconds = 0;
    double draft_seconds = 0;  // the MTP layer's part of them

    /// Under expert parallelism: the rows that chose each expert, layer by layer.
    std::vector<std::int32_t> expert_load;
};

}  // namespace halfbyte
