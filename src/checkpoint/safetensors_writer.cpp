#include "checkpoint/safetensors_writer.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

struct Shard {
    std::vector<const TensorInfo*> tensors;
    std::uint64_t bytes = 0;
};

std::vector<Shard> fill_shards(const std::vector<TensorInfo>& tensors, std::uint64_t max_bytes) {
    std::vector<Shard> shards(1);
    for (const TensorInfo& tensor : tensors) {
        const std::optional<std::uint64_t> bytes = tensor.implied_bytes();
        ensure(bytes.has_value(), "a tensor to write has a known type and size");
        if (shards.back().bytes > 0 && shards.back().bytes + *bytes > max_bytes) {
            shards.emplace_back();
        }
        shards.back().tensors.push_back(&tensor);
        shards.back().bytes += *bytes;
    }
    return shards;
}

/// With its length in front, and padded so that the data is aligned.
std::string header_of(const Shard& shard) {
    nlohmann::json header;
    header["__metadata__"]["format"] = "pt";
    std::uint64_t offset = 0;
    for (const TensorInfo* tensor : shard.tensors) {
        const std::uint64_t end = offset + *tensor->implied_bytes();
        header[tensor->name] = {
            {"dtype", tensor->dtype}, {"shape", tensor->shape}, {"data_offsets", {offset, end}}};
        offset = end;
    }
    std::string text = header.dump();
    const std::uint64_t length = round_up(text.size(), 8);
    text.resize(length, ' ');
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace

std::vector<SafetensorsFile> lay_out_safetensors(const std::vector<TensorInfo>& tensors,
                                                 std::uint64_t max_shard_bytes) {
    const std::vector<Shard> shards = fill_shards(tensors, max_shard_bytes);
    if (shards.size() == 1) {
        return {{kSingleWeightsFile, header_of(shards[0]), shards[0].bytes}};
    }

    std::vector<SafetensorsFile> files;
    nlohmann::json index;
    std::uint64_t data_bytes = 0;
    for (const Shard& shard : shards) {
        const std::string name =
            fmt::format("model-{:05}-of-{:05}.safetensors", files.size() + 1, shards.size());
        files.push_back({name, header_of(shard), shard.bytes});
        for (const TensorInfo* tensor : shard.tensors) {
            index["weight_map"][tensor->name] = name;
        }
        data_bytes += shard.bytes;
    }
    index["metadata"]["total_size"] = data_bytes;
    // The index comes last: without it, the shards are not a checkpoint.
    files.push_back({kShardIndexFile, index.dump(2) + "\n"});
    return files;
}

SafetensorsWriter::SafetensorsWriter(std::filesystem::path folder,
                                     const std::vector<TensorInfo>& tensors,
                                     std::uint64_t max_shard_bytes)
    : folder_(std::move(folder)), files_(lay_out_safetensors(tensors, max_shard_bytes)) {}

SafetensorsWriter::~SafetensorsWriter() {
    for (std::size_t i = 0; i < files_opened_; ++i) {
        std::error_code ignored;
        std::filesystem::remove(partial_path(files_[i]), ignored);
    }
}

std::uint64_t SafetensorsWriter::total_bytes() const {
    std::uint64_t total = 0;
    for (const SafetensorsFile& file : files_) {
        total += file.header.size() + file.data_bytes;
    }
    return total;
}

void SafetensorsWriter::write(std::span<const std::uint8_t> bytes) {
    while (!bytes.empty()) {
        if (left_in_file_ == 0) {
            open_next_file();
        }
        const std::size_t count = std::min<std::uint64_t>(bytes.size(), left_in_file_);
        open_file_->append({reinterpret_cast<const char*>(bytes.data()), count});
        bytes = bytes.subspan(count);
        left_in_file_ -= count;
    }
}

void SafetensorsWriter::finish() {
    while (files_opened_ < files_.size()) {
        open_next_file();
    }
    close_file();
    for (const SafetensorsFile& file : files_) {
        std::error_code error;
        std::filesystem::rename(partial_path(file), folder_ / file.name, error);
        if (error) {
            fail("{}: cannot be written: {}", (folder_ / file.name).string(), error.message());
        }
    }
}

std::filesystem::path SafetensorsWriter::partial_path(const SafetensorsFile& file) const {
    return folder_ / (file.name + ".partial");
}

void SafetensorsWriter::open_next_file() {
    close_file();
    ensure(files_opened_ < files_.size(), "no more is written than was declared");
    const SafetensorsFile& file = files_[files_opened_++];
    open_file_.emplace(partial_path(file), O_WRONLY | O_CREAT | O_TRUNC).append(file.header);
    left_in_file_ = file.data_bytes;
}

void SafetensorsWriter::close_file() {
    ensure(left_in_file_ == 0, "all that was declared is written");
    if (open_file_) {
        open_file_->sync();  // The data must be on disk before the name says that it is whole.
        open_file_.reset();
    }
}

}  // namespace halfbyte
