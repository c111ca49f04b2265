#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "checkpoint/safetensors.h"

namespace halfbyte {

struct SafetensorsFile {
    std::string name;
    std::string header;  // of the index, the whole text
    std::uint64_t data_bytes = 0;
};

/// The files that hold these tensors in order: model.safetensors, or shards and then their index.
std::vector<SafetensorsFile> lay_out_safetensors(const std::vector<TensorInfo>& tensors,
                                                 std::uint64_t max_shard_bytes);

/// Streams tensors into model.safetensors, or into shards and their index. The files have the
/// suffix ".partial" until `finish`, and are removed if the writer is destroyed before that.
class SafetensorsWriter {
public:
    static constexpr std::uint64_t kDefaultShardBytes = 5'000'000'000;

    /// `tensors` is all that will be written, in order. A tensor is never split between shards.
    SafetensorsWriter(std::filesystem::path folder, const std::vector<TensorInfo>& tensors,
                      std::uint64_t max_shard_bytes = kDefaultShardBytes);
    SafetensorsWriter(const SafetensorsWriter&) = delete;
    SafetensorsWriter& operator=(const SafetensorsWriter&) = delete;
    ~SafetensorsWriter();

    /// The size of all the files together, once finished.
    std::uint64_t total_bytes() const;

    /// The next bytes of the tensors, in pieces of any size.
    void write(std::span<const std::uint8_t> bytes);

    void finish();

private:
    std::filesystem::path partial_path(const SafetensorsFile& file) const;
    void open_next_file();
    void close_file();

    std::filesystem::path folder_;
    std::vector<SafetensorsFile> files_;
    std::size_t files_opened_ = 0;
    std::optional<OutputFile> open_file_;
    std::uint64_t left_in_file_ = 0;
};

}  // namespace halfbyte
