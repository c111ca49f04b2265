#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/stored_matrix.h"
#include "checkpoint/matrix_layout.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/shards.h"

namespace halfbyte {

/// The safetensors files of a model folder. Opening reads and checks their headers only.
/// Experts that are stored in stacks appear as single ones.
class Checkpoint {
public:
    explicit Checkpoint(const std::filesystem::path& folder);

    /// Of tensors that are open already.
    Checkpoint(std::filesystem::path folder, FolderContents contents);

    /// Opens the files that are sound, and leaves the others to `problems`.
    static Checkpoint open_despite_damage(const std::filesystem::path& folder);
    const std::vector<std::string>& problems() const { return contents_.problems; }

    /// Null if there is none.
    const StoredTensor* find(const std::string& tensor) const { return contents_.find(tensor); }

    /// A weight counts under the name that compressed-tensors gives it, or without ".weight".
    bool contains(const std::string& tensor) const;

    /// The weight of a module such as "lm_head", in the format that its stored tensors show. A
    /// tensor of the module's very name counts as its weight.
    /// Fails, naming both shapes, unless it is [rows, columns]. It may outlive the checkpoint.
    StoredMatrix matrix(const std::string& module, int rows, int columns) const;

    /// From now on `matrix` hands out what `conversion` makes of each weight.
    using Conversion = std::function<StoredMatrix(const StoredMatrix&)>;
    void convert_matrices(Conversion conversion) { conversion_ = std::move(conversion); }
    StoredMatrix unconverted_matrix(const std::string& module, int rows, int columns) const;

    /// An F32, F16 or BF16 tensor, flat and widened exactly. Fails unless it has this shape, where
    /// dimensions of size 1 do not count.
    std::vector<float> array(const std::string& tensor, const TensorShape& shape) const;

    /// An array of one dimension, such as "model.norm.weight".
    std::vector<float> vector(const std::string& tensor, int size) const;

    /// Like `array`, for an I32 or I64 tensor.
    std::vector<std::int32_t> integers(const std::string& tensor, const TensorShape& shape) const;

    /// What each of these would read, with the same checks of the headers.
    MatrixLayout matrix_layout(const std::string& module, int rows, int columns) const;
    const StoredTensor& array_layout(const std::string& tensor, const TensorShape& shape) const;
    const StoredTensor& vector_layout(const std::string& tensor, int size) const;
    const StoredTensor& integers_layout(const std::string& tensor, const TensorShape& shape) const;

    /// The same for a module of any size.
    MatrixLayout matrix_layout(const std::string& module) const;

    /// Sorted by name.
    const std::vector<StoredTensor>& tensors() const { return contents_.tensors; }
    std::uint64_t total_bytes() const;
    int file_count() const { return contents_.files; }
    bool interleaves_experts() const { return quantization_.interleaves_experts; }

    /// The entries of config.json's lists of unquantized modules that match nothing stored.
    /// They do no harm here, but an engine that trusts the list would misread this checkpoint.
    std::vector<std::string> dead_exclude_patterns() const;

private:
    const StoredTensor* find_weight(const std::string& module) const;
    const StoredTensor& tensor_of_shape(const std::string& tensor, const TensorShape& shape) const;
    [[noreturn]] void fail_missing(const std::string& tensor) const;

    std::filesystem::path folder_;
    FolderContents contents_;
    QuantizationConfig quantization_;
    Conversion conversion_;
};

}  // namespace halfbyte
