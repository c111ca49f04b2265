#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/stored_matrix.h"

namespace halfbyte {

/// The safetensors files of a model folder. Opening reads and checks their headers only.
class Checkpoint {
public:
    explicit Checkpoint(const std::filesystem::path& folder);

    bool contains(const std::string& tensor) const;

    /// The weight of a module such as "lm_head", in the format that its stored tensors show.
    /// Fails, naming both shapes, unless it is [rows, columns].
    StoredMatrix matrix(const std::string& module, int rows, int columns) const;

    /// A one-dimensional tensor such as "model.norm.weight", widened exactly.
    std::vector<float> vector(const std::string& tensor, int size) const;
};

}  // namespace halfbyte
