#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "checkpoint/safetensors.h"

namespace halfbyte {

struct FolderContents {
    std::vector<StoredTensor> tensors;  // of the sound files, sorted by name
    std::vector<std::string> problems;  // one for each file that is missing or damaged
    int files = 0;                      // how many are sound

    /// Null if there is none.
    const StoredTensor* find(const std::string& tensor) const;
};

/// For each shard, the names of the tensors that the index puts in it, sorted.
using ShardIndex = std::map<std::string, std::vector<std::string>>;

/// Fails if a shard's name leads out of the model's folder.
ShardIndex read_shard_index(const std::filesystem::path& path);

/// Reads the header of model.safetensors or, without it, of every shard that the index lists.
FolderContents read_shards(const std::filesystem::path& folder);

}  // namespace halfbyte
