#pragma once

#include <span>
#include <vector>

#include "device/backend.h"
#include "model/collectives.h"

namespace halfbyte {

/// Turns states into tokens, by the backend's `op::Sample`. It makes logits a few rows at a time,
/// since a scored prompt needs them for every row.
///
/// Each rank of an attention group makes its slice of the vocabulary. Direct ranks pick together,
/// and move no logits. Of any others, one gathers a row and picks, and the rest take its result.
class Sampler {
public:
    static constexpr int kLogitRows = 64;

    Sampler() = default;
    Sampler(const Matrix* output_head, int vocab_size, const Collectives& collectives,
            Backend& backend);

    /// Runs `sample`, less its logits, on these rows of `states`: one for each pick. A sampled
    /// token also goes to its request slot's row of `last_sampled`.
    void run(const Floats& states, const Ints& rows, const op::Sample& sample,
             const Ints& last_sampled) const;

    /// This rank's part of the logits of up to `kLogitRows` states, from the host and back.
    std::vector<float> logits(std::span<const float> states) const;

private:
    bool gathers_rows() const;

    /// `sample` has this rank's slice of the logits.
    void pick_from_whole_rows(op::Sample sample) const;

    Backend* backend_ = nullptr;
    Collectives collectives_;
    const Matrix* output_head_ = nullptr;
    int vocab_size_ = 0;
    Floats states_;
    Floats own_logits_;
    Floats whole_rows_;  // with the vocabulary's padding
};

}  // namespace halfbyte
