#pragma once

#include <optional>
#include <string>

#include "base/stored_matrix.h"
#include "checkpoint/safetensors.h"

namespace halfbyte {

/// How the weight of one module is stored.
struct MatrixLayout {
    MatrixShape shape;
    StoredTensor values;
    std::optional<StoredTensor> scales;
    std::optional<StoredTensor> tensor_scale;  // nvfp4 only; its value is in `shape`
    int block_rows = 1;                        // fp8 only: how many rows share a row of scales

    std::vector<const StoredTensor*> tensors() const;
    std::uint64_t bytes() const;

    /// Fails, naming the tensor, on a code or a scale that is not a number.
    void read(int first, int count, MatrixBand& band) const;
};

/// Nothing unless the tensor is F32, F16 or BF16.
std::optional<WeightFormat> plain_format(const StoredTensor& tensor);

bool is_e8m0(const StoredTensor& tensor);

/// Some values of an F32, F16, BF16 or E8M0 tensor, widened exactly. Fails unless they are finite.
std::vector<float> read_floats(const StoredTensor& tensor, std::uint64_t first, int count);

}  // namespace halfbyte
