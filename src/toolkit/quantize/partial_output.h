#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/safetensors_writer.h"
#include "toolkit/quantize/run_settings.h"
#include "toolkit/quantize/side_files.h"

namespace halfbyte {

/// Marks a file that is not whole yet.
inline constexpr const char* kPartialSuffix = ".partial";
inline constexpr const char* kPartialShardSuffix = ".safetensors.partial";

/// Sorted.
std::vector<std::filesystem::path> files_ending_with(const std::filesystem::path& folder,
                                                     std::string_view suffix);

/// An unfinished run of an earlier version, in today's terms.
struct Inheritance {
    RunSettings settings;
    std::vector<TensorInfo> tensors;  // of its files, in order

    // Its finished steps, by their tensors: those that would be the same today, and the others.
    std::set<std::string> kept;
    std::set<std::string> outdated;
};

using Migration = std::function<Inheritance(RunSettings settings, std::size_t steps)>;

/// A checkpoint in the making, which a later run can carry on. Its tensors are filled in any order.
/// A journal counts the steps that are safely on the disk; until `finish`, the weights have the
/// suffix ".partial" and there is no config.json.
class PartialOutput {
public:
    /// `folder` must be new, empty, or left by a run with the same settings. Experts' gate and up
    /// rows that alternate in one of `tensors` are written and read under their own names.
    PartialOutput(std::filesystem::path folder, RunSettings settings,
                  const std::vector<TensorInfo>& tensors, std::uint64_t max_shard_bytes,
                  std::vector<SideFile> side_files, const Migration& migration = {},
                  bool interleaves_experts = false);

    std::size_t saved_steps() const { return saved_steps_; }
    std::size_t tensors_done() const { return saved_steps_ + kept_.size(); }
    void save(std::size_t steps);

    /// Waits until all that was written is on the disk.
    void sync() const;

    /// The tensors of later steps that an earlier version has made already.
    const std::set<std::string>& kept() const { return kept_; }

    /// Whether `tensor` is one of those. From now on the count of steps stands for it.
    bool take_kept(const std::string& tensor) { return kept_.erase(tensor) > 0; }

    /// Thread-safe, but not for a gate and the up projection that shares its tensor.
    void write(const std::string& tensor, std::uint64_t first_byte,
               std::span<const std::byte> bytes) const;
    void copy(const StoredTensor& source, const std::string& tensor) const;

    /// Reads what has been written so far, and what is written later.
    const Checkpoint& contents() const { return *contents_; }

    void finish();

private:
    void claim_folder();
    int read_journal(RunSettings& earlier);
    void require_settings(RunSettings earlier) const;
    void inherit(Inheritance inheritance, std::uint64_t max_shard_bytes);
    void require_space() const;
    void open_shards(bool interleaves_experts);

    std::filesystem::path partial_path(const SafetensorsFile& shard) const;

    std::filesystem::path folder_;
    RunSettings settings_;
    std::vector<SafetensorsFile> shards_;
    std::vector<SideFile> side_files_;

    std::optional<OutputFile> locked_folder_;
    std::size_t saved_steps_ = 0;
    std::set<std::string> kept_;
    std::map<std::filesystem::path, OutputFile> files_;
    std::optional<Checkpoint> contents_;
};

}  // namespace halfbyte
