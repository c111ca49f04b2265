#pragma once

#include "ops/backend.h"

namespace halfbyte {

/// Turns states into tokens. It makes logits a few rows at a time, since a scored prompt needs
/// them for every row.
class Picker {
public:
    Picker() = default;
    Picker(const Matrix* output_head, Backend& backend);

    /// Runs `sample`, less its logits, on these rows of `states`: one for each pick.
    void run(const Floats& states, const Ints& rows, const op::Sample& sample) const;

private:
    Backend* backend_ = nullptr;
    const Matrix* output_head_ = nullptr;
    Floats states_;
    Floats logits_;
};

}  // namespace halfbyte
