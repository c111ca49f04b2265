#pragma once

#include <filesystem>
#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/hub.h"
#include "model/config.h"

namespace halfbyte {

enum class Architectures { known, any };

/// The config.json of a folder or a hub id, or the file that `model_path` names. Of a hub id, the
/// small files are fetched and the weights are not.
std::filesystem::path find_config(const std::string& model_path,
                                  Architectures accepted = Architectures::known,
                                  const std::string& revision = kMainRevision);

/// For a dry run: the checkpoint beside that file, or else the one that it describes.
Checkpoint stored_or_declared(const std::filesystem::path& config_file, const ModelConfig& config);

}  // namespace halfbyte
