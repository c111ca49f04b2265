#pragma once

#include <array>
#include <cstdint>

namespace halfbyte {

inline constexpr int kMaxDrafts = 8;

/// The MTP layer's entry at a position is made from the main model's hidden state at the one
/// before. A rank keeps this many for each request slot, so that entries can be made later.
inline constexpr int kKeptStates = 20;

enum class DraftMethod { none, mtp, ngram };

struct Speculation {
    DraftMethod method = DraftMethod::none;
    int depth = 0;           // drafts for a sequence in a step
    bool automatic = false;  // `depth` is only the most
    int rows = 0;            // drafts for all sequences in a step
};

/// How drafts have fared, over the steps that continued an output.
struct DraftCounts {
    std::int64_t steps = 0;  // one for each sequence of such a step, with drafts or not
    std::array<std::int64_t, kMaxDrafts> drafted{};
    std::array<std::int64_t, kMaxDrafts> accepted{};

    void add_step(int drafts, int accepted_drafts);
    DraftCounts& operator+=(const DraftCounts& other);
    DraftCounts operator-(const DraftCounts& earlier) const;

    std::int64_t total_drafted() const;
    std::int64_t total_accepted() const;

    /// Tokens a step, with the one that needs no draft.
    double accept_length() const;

    /// The accepted share of all drafts, and of those at one place of the chain. 0 without any.
    double accept_rate() const;
    double accept_rate(int index) const;

    /// The longest chain that was tried.
    int deepest() const;
};

}  // namespace halfbyte
