#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/safetensors_writer.h"
#include "quantize/side_files.h"

namespace halfbyte {

/// All that decides a run's bytes, by names that mean something to the user.
using RunSettings = std::map<std::string, std::string>;

/// A checkpoint in the making, which a later run can carry on. Its tensors are filled in any order.
/// A journal counts the steps that are safely on the disk; until `finish`, the weights have the
/// suffix ".partial" and there is no config.json.
class PartialOutput {
public:
    /// `folder` must be new, empty, or left by a run with the same settings.
    PartialOutput(std::filesystem::path folder, RunSettings settings,
                  const std::vector<TensorInfo>& tensors, std::uint64_t max_shard_bytes,
                  std::vector<SideFile> side_files);

    std::size_t saved_steps() const { return saved_steps_; }
    void save(std::size_t steps);

    /// Thread-safe.
    void write(const std::string& tensor, std::uint64_t first_byte,
               std::span<const std::byte> bytes) const;

    /// Reads what has been written so far, and what is written later.
    const Checkpoint& contents() const { return *contents_; }

    void finish();

private:
    void claim_folder();
    void read_journal();
    void require_space() const;
    void open_shards();

    std::filesystem::path partial_path(const SafetensorsFile& shard) const;

    std::filesystem::path folder_;
    RunSettings settings_;
    std::vector<SafetensorsFile> shards_;
    std::vector<SideFile> side_files_;

    std::optional<OutputFile> locked_folder_;
    std::size_t saved_steps_ = 0;
    std::map<std::filesystem::path, OutputFile> files_;
    std::optional<Checkpoint> contents_;
};

}  // namespace halfbyte
