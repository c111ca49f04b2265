#include "checkpoint/shards.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/parse_json.h"
#include "checkpoint/file_names.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

/// A link to nothing counts, so that it gets its own message.
bool is_present(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

void check_is_folder(const fs::path& folder) {
    std::error_code error;
    const fs::file_status status = fs::status(folder, error);
    if (error) {
        fail("{}: cannot be read: {}", folder.string(), error.message());
    }
    if (fs::is_directory(status)) {
        return;
    }
    if (folder.extension() == ".gguf") {
        fail("{}: is a GGUF file; only folders of safetensors files are supported",
             folder.string());
    }
    fail("{}: is a file; give the model's folder", folder.string());
}

[[noreturn]] void explain_missing_weights(const fs::path& folder) {
    std::error_code error;
    std::set<fs::path> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
        names.insert(entry.path().filename());
    }
    if (error) {
        fail("{}: cannot be read: {}", folder.string(), error.message());
    }

    const std::string missing = fmt::format("{}: has no {} and no {}", folder.string(),
                                            kSingleWeightsFile, kShardIndexFile);
    constexpr auto kHints = std::to_array<std::pair<const char*, const char*>>({
        {".safetensors", "needs the index to list it"},
        {".partial", "is left from a write that did not finish"},
        {".gguf", "is in the GGUF format, which is not supported"},
        {".bin", "is a PyTorch .bin file, which is not supported; convert it to safetensors"},
        {".pth", "is a PyTorch pickle, which is not supported; convert it to safetensors"},
    });
    for (const auto& [extension, hint] : kHints) {
        const auto found = std::ranges::find(names, fs::path(extension), &fs::path::extension);
        if (found != names.end()) {
            fail("{}; {} {}", missing, found->string(), hint);
        }
    }
    fail("{}", missing);
}

void check_holds(const fs::path& shard, const std::vector<StoredTensor>& tensors,
                 const std::vector<std::string>& listed) {
    std::set<std::string_view> stored;
    for (const StoredTensor& tensor : tensors) {
        stored.insert(tensor.name);
    }
    for (const std::string& name : listed) {
        if (!stored.contains(name)) {
            fail("{}: tensor {} is missing, though {} puts it in this file", shard.string(), name,
                 kShardIndexFile);
        }
    }
}

void read_indexed_shards(const fs::path& folder, FolderContents& contents) {
    std::vector<StoredTensor> unlisted;
    for (const auto& [shard, listed] : read_shard_index(folder / kShardIndexFile)) {
        try {
            std::vector<StoredTensor> tensors = read_safetensors_header(folder / shard);
            check_holds(folder / shard, tensors, listed);
            for (StoredTensor& tensor : tensors) {
                const bool is_listed = std::ranges::binary_search(listed, tensor.name);
                (is_listed ? contents.tensors : unlisted).push_back(std::move(tensor));
            }
            ++contents.files;
        } catch (const Error& error) {
            contents.problems.emplace_back(error.what());
        }
    }
    std::ranges::move(unlisted, std::back_inserter(contents.tensors));
}

}  // namespace

const StoredTensor* FolderContents::find(const std::string& tensor) const {
    const auto found = std::ranges::lower_bound(tensors, tensor, {}, &StoredTensor::name);
    return found != tensors.end() && found->name == tensor ? &*found : nullptr;
}

ShardIndex read_shard_index(const fs::path& path) {
    const std::optional<Json> index = try_parse_json(read_text_file(path));
    if (!index) {
        fail("{}: is not valid JSON; the download may have been cut short", path.string());
    }
    const auto map = index->find("weight_map");
    if (map == index->end() || !map->is_object() || map->empty()) {
        fail("{}: has no \"weight_map\" from tensors to files", path.string());
    }

    ShardIndex shards;
    for (const auto& [tensor, shard] : map->get_ref<const Json::object_t&>()) {
        if (!shard.is_string()) {
            fail("{}: gives no file name for tensor {}", path.string(), tensor);
        }
        shards[shard.get_ref<const std::string&>()].push_back(tensor);
    }
    for (auto& [shard, tensors] : shards) {
        std::ranges::sort(tensors);
        if (!stays_inside_folder(shard)) {
            fail("{}: the shard name \"{}\" leads outside the model's folder", path.string(),
                 shard);
        }
    }
    return shards;
}

FolderContents read_shards(const fs::path& folder) {
    FolderContents contents;
    try {
        check_is_folder(folder);
        if (is_present(folder / kSingleWeightsFile)) {
            contents.tensors = read_safetensors_header(folder / kSingleWeightsFile);
            contents.files = 1;
        } else if (is_present(folder / kShardIndexFile)) {
            read_indexed_shards(folder, contents);
        } else {
            explain_missing_weights(folder);
        }
    } catch (const Error& error) {
        contents.problems.emplace_back(error.what());
    }

    // Of a name in two shards, the copy that the index lists comes first and is kept.
    std::ranges::stable_sort(contents.tensors, {}, &StoredTensor::name);
    const auto repeats = std::ranges::unique(contents.tensors, {}, &StoredTensor::name);
    contents.tensors.erase(repeats.begin(), repeats.end());
    return contents;
}

}  // namespace halfbyte
