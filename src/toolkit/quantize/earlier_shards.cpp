#include "toolkit/quantize/earlier_shards.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/progress.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAsideSuffix = ".earlier";

bool holds(const fs::path& path, const SafetensorsFile& shard) {
    std::error_code absent;
    if (fs::file_size(path, absent) != shard.header.size() + shard.data_bytes) {
        return false;
    }
    std::string header(shard.header.size(), '\0');
    WeightsFile(path).read(0, {reinterpret_cast<std::uint8_t*>(header.data()), header.size()});
    return header == shard.header;
}

/// A run may have been killed while it set its shards aside, or inside `finish`.
fs::path find_shard(const fs::path& folder, const SafetensorsFile& shard) {
    for (const char* suffix : {kAsideSuffix, kPartialSuffix, ""}) {
        if (fs::path path = folder / (shard.name + suffix); holds(path, shard)) {
            return path;
        }
    }
    fail("{}: is missing or cut, so the run cannot be resumed; remove the folder",
         (folder / (shard.name + kPartialSuffix)).string());
}

/// Its name in `output`, if it is kept. Scales go with their weight, under either suffix.
std::optional<std::string> kept_as(const std::string& tensor, const PartialOutput& output) {
    if (output.kept().contains(tensor)) {
        return tensor;
    }
    const std::string weight = tensor.substr(0, tensor.rfind(kQuarkScaleSuffix));
    if (!output.kept().contains(weight)) {
        return std::nullopt;
    }
    return output.contents().find(tensor) != nullptr ? tensor
                                                     : weight + std::string(kFp8ScaleSuffix);
}

}  // namespace

void take_over_shards(const fs::path& folder, const std::vector<SafetensorsFile>& earlier,
                      const std::vector<SafetensorsFile>& shards) {
    std::map<fs::path, fs::path> renames;
    for (const SafetensorsFile& shard : earlier) {
        const bool stays = std::ranges::any_of(shards, [&](const SafetensorsFile& other) {
            return other.name == shard.name && other.header == shard.header;
        });
        renames[folder / (shard.name + (stays ? kPartialSuffix : kAsideSuffix))] =
            find_shard(folder, shard);
    }

    fs::remove(folder / "config.json");
    fs::remove(folder / kShardIndexFile);
    for (const auto& [to, from] : renames) {
        fs::rename(from, to);
    }
    // These are of a migration that was killed before it had saved its journal.
    for (const fs::path& path : files_ending_with(folder, kPartialShardSuffix)) {
        if (!renames.contains(path)) {
            fs::remove(path);
        }
    }
}

std::vector<fs::path> shards_set_aside(const fs::path& folder) {
    return files_ending_with(folder, std::string(".safetensors") + kAsideSuffix);
}

void move_kept_tensors(const fs::path& folder, PartialOutput& output,
                       const std::function<bool()>& should_stop) {
    const std::vector<fs::path> shards = shards_set_aside(folder);
    if (shards.empty()) {
        return;
    }
    Progress progress("Moving", shards.size(), "shards");
    for (const fs::path& shard : shards) {
        if (shard != shards.front() && should_stop && should_stop()) {
            fail("interrupted; the same command carries on from here");
        }
        for (const StoredTensor& tensor : read_safetensors_header(shard)) {
            if (const std::optional<std::string> name = kept_as(tensor.name, output)) {
                output.copy(tensor, *name);
            }
        }
        output.sync();
        fs::remove(shard);
        progress.add(1);
    }
}

}  // namespace halfbyte
