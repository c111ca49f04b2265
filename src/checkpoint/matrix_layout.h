#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/stored_matrix.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors.h"

namespace halfbyte {

/// How the weight of one module is stored.
struct MatrixLayout {
    MatrixShape shape;
    StoredTensor values;
    std::optional<StoredTensor> scales;
    std::optional<StoredTensor> tensor_scale;  // nvfp4 only; its value is in `shape`
    std::optional<StoredTensor> stated_shape;  // int4 only; config.json is checked instead
    int block_rows = 1;                        // fp8 only: how many rows share a row of scales

    std::vector<const StoredTensor*> tensors() const;
    std::uint64_t bytes() const;

    /// Fails, naming the tensor, on a code or a scale that is not a number.
    void read(int first, int count, MatrixBand& band) const;
};

/// Gives a module's tensor by the last part of its name, such as "weight", or null.
using FindPart = std::function<const StoredTensor*(const std::string& part)>;

/// Decides a module's format from the tensors that it has. Nothing if it has no weight; fails on a
/// format that is not supported and on tensors that contradict each other.
std::optional<MatrixLayout> detect_layout(const FindPart& find,
                                          const QuantizationConfig& quantization);

/// Nothing unless the tensor is F32, F16 or BF16.
std::optional<WeightFormat> plain_format(const StoredTensor& tensor);

bool is_e8m0(const StoredTensor& tensor);

/// Some values of an F32, F16, BF16 or E8M0 tensor, widened exactly. Fails unless they are finite.
std::vector<float> read_floats(const StoredTensor& tensor, std::uint64_t first, int count);

}  // namespace halfbyte
