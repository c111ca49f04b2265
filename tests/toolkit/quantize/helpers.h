#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/backend.h"
#include "model/quantization/at_load.h"

namespace halfbyte {

inline const std::filesystem::path kModels = "tests/fixtures/models";
inline const std::filesystem::path kQuantized = "tests/fixtures/quantized";

/// The bytes of each, by its name.
std::map<std::string, std::string> files_of(const std::filesystem::path& folder);

/// Row after row.
std::vector<float> decode_all(const StoredMatrix& matrix);
std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& module);

std::string random_words(int count);

StoredMatrix matrix_of(const std::vector<float>& values, int columns);

/// The log-probability of each token of `prompt` but the first.
std::vector<float> score(const std::filesystem::path& model, std::unique_ptr<Backend> backend,
                         const std::vector<std::int32_t>& prompt,
                         const LoadQuantization& quantization = {});

double mean_distance(const std::vector<float>& left, const std::vector<float>& right);

}  // namespace halfbyte
