#pragma once

#include <filesystem>
#include <string>

namespace halfbyte {

/// The config.json of a folder or a hub id, or the file that `model_path` names. Of a hub id, the
/// small files are fetched and the weights are not.
std::filesystem::path find_config(const std::string& model_path);

}  // namespace halfbyte
