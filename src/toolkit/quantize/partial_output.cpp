#include "toolkit/quantize/partial_output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/expert_views.h"
#include "toolkit/quantize/earlier_shards.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

/// Goes up whenever the order of the steps or their results change. See migration.cpp.
constexpr int kJournalVersion = 2;

/// A shard has its full size from the start, but takes room only where it is written.
std::uint64_t bytes_on_disk(const fs::path& path) {
    struct stat status = {};
    return ::stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
}

std::uint64_t size_of(const SafetensorsFile& shard) {
    return shard.header.size() + shard.data_bytes;
}

/// The other matrix's rows are written again as they are, which saves a system call for each row.
void write_between_rows(const StoredTensor& place, std::uint64_t first_byte,
                        std::span<const std::byte> bytes, const OutputFile& file) {
    const std::uint64_t row_bytes = place.bytes / place.shape.front();
    ensure(!bytes.empty() && first_byte % row_bytes == 0 && bytes.size() % row_bytes == 0,
           "rows that alternate are written whole");
    const std::uint64_t rows = bytes.size() / row_bytes;
    const std::uint64_t start = place.offset + first_byte / row_bytes * place.row_stride;

    std::vector<std::uint8_t> both((rows - 1) * place.row_stride + row_bytes);
    place.file->read(start, both);
    for (std::uint64_t row = 0; row < rows; ++row) {
        std::memcpy(&both[row * place.row_stride], &bytes[row * row_bytes], row_bytes);
    }
    file.write(start, std::as_bytes(std::span(both)));
}

}  // namespace

std::vector<fs::path> files_ending_with(const fs::path& folder, std::string_view suffix) {
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (entry.path().string().ends_with(suffix)) {
            files.push_back(entry.path());
        }
    }
    std::ranges::sort(files);
    return files;
}

PartialOutput::PartialOutput(fs::path folder, RunSettings settings,
                             const std::vector<TensorInfo>& tensors, std::uint64_t max_shard_bytes,
                             std::vector<SideFile> side_files, const Migration& migration,
                             bool interleaves_experts)
    : folder_(std::move(folder)),
      settings_(std::move(settings)),
      shards_(lay_out_safetensors(tensors, max_shard_bytes)),
      side_files_(std::move(side_files)) {
    if (shards_.back().name == kShardIndexFile) {
        side_files_.insert(side_files_.begin(), {kShardIndexFile, shards_.back().header});
        shards_.pop_back();
    }
    claim_folder();

    RunSettings earlier;
    const int version = read_journal(earlier);
    if (tensors_done() == 0) {
        for (const fs::path& path : files_ending_with(folder_, kPartialShardSuffix)) {
            fs::remove(path);
        }
    } else if (version < kJournalVersion) {
        inherit(migration(std::move(earlier), saved_steps_), max_shard_bytes);
    } else {
        require_settings(std::move(earlier));
        take_over_shards(folder_, shards_, shards_);
    }
    require_space();

    // A journal must mark a new folder as ours, but must not claim tensors of shards yet to be
    // made.
    if (tensors_done() == 0) {
        save(0);
    }
    open_shards(interleaves_experts);
    save(saved_steps_);
    locked_folder_->sync();
}

void PartialOutput::claim_folder() {
    std::error_code error;
    if (fs::exists(folder_, error) && !fs::is_directory(folder_, error)) {
        fail("{}: is a file; give a new or empty folder", folder_.string());
    }
    fs::create_directories(folder_, error);
    if (error) {
        fail("{}: cannot be written: {}", folder_.string(), error.message());
    }
    if (!locked_folder_.emplace(folder_, O_RDONLY | O_DIRECTORY).try_lock()) {
        fail("{}: another halfbyte quantize is writing to it", folder_.string());
    }

    if (fs::exists(folder_ / kQuantizeJournalFile)) {
        return;
    }
    const std::string first_journal = std::string(kQuantizeJournalFile) + kPartialSuffix;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
        if (entry.path().filename() != first_journal && entry.path().filename() != "lost+found") {
            fail("{}: {}, and is never overwritten; give a new or empty folder", folder_.string(),
                 fs::exists(folder_ / "config.json") ? "holds a finished checkpoint"
                                                     : "is not empty");
        }
    }
}

/// Returns its version.
int PartialOutput::read_journal(RunSettings& earlier) {
    if (!fs::exists(folder_ / kQuantizeJournalFile)) {
        return kJournalVersion;
    }
    try {
        const Json journal = read_json_file(folder_ / kQuantizeJournalFile);
        const int version = journal.at("version");
        if (version < 1 || version > kJournalVersion) {
            fail(
                "{}: was begun by another version of halfbyte; finish it with that one, or remove "
                "the folder",
                folder_.string());
        }
        journal.at("settings").get_to(earlier);
        journal.at("steps").get_to(saved_steps_);
        if (version > 1) {
            journal.at("kept").get_to(kept_);
        }
        return version;
    } catch (const Json::exception&) {
        fail("{}: its {} is damaged; remove the folder", folder_.string(), kQuantizeJournalFile);
    }
}

void PartialOutput::require_settings(RunSettings earlier) const {
    for (const auto& [name, value] : settings_) {
        if (earlier[name] != value) {
            fail(
                "{}: holds an unfinished run that differs in its {} (then {}, now {}); repeat that "
                "run, or remove the folder",
                folder_.string(), name, earlier[name], value);
        }
    }
}

void PartialOutput::inherit(Inheritance inheritance, std::uint64_t max_shard_bytes) {
    require_settings(std::move(inheritance.settings));
    std::vector<SafetensorsFile> earlier =
        lay_out_safetensors(inheritance.tensors, max_shard_bytes);
    if (earlier.back().name == kShardIndexFile) {
        earlier.pop_back();
    }
    take_over_shards(folder_, earlier, shards_);

    if (!inheritance.outdated.empty()) {
        log_info(
            "An earlier version began this run. {} of its {} finished tensors would have other "
            "bytes today, and are made again, such as {}",
            inheritance.outdated.size(), saved_steps_, *inheritance.outdated.begin());
    }
    saved_steps_ = 0;
    kept_ = std::move(inheritance.kept);
}

void PartialOutput::require_space() const {
    std::uint64_t needed = 0;
    for (const SafetensorsFile& shard : shards_) {
        needed += size_of(shard) - std::min(size_of(shard), bytes_on_disk(partial_path(shard)));
    }
    for (const SideFile& file : side_files_) {
        needed += file.content.size();
    }

    // Those that were set aside make room one by one, each after it has been copied.
    std::uint64_t freed = 0;
    std::uint64_t largest = 0;
    for (const fs::path& shard : shards_set_aside(folder_)) {
        freed += bytes_on_disk(shard);
        largest = std::max(largest, bytes_on_disk(shard));
    }
    require_disk_space(folder_, std::max(needed - std::min(needed, freed), largest));
}

void PartialOutput::open_shards(bool interleaves_experts) {
    FolderContents contents;
    for (const SafetensorsFile& shard : shards_) {
        const fs::path path = partial_path(shard);
        const OutputFile& file = files_.try_emplace(path, path, O_WRONLY | O_CREAT).first->second;
        file.resize(size_of(shard));
        file.write(0, std::as_bytes(std::span(shard.header)));
        std::ranges::move(read_safetensors_header(path), std::back_inserter(contents.tensors));
    }
    locked_folder_->sync();
    std::ranges::sort(contents.tensors, {}, &StoredTensor::name);
    unstack_experts(contents, {.interleaves_experts = interleaves_experts});
    contents_.emplace(folder_, std::move(contents));
}

void PartialOutput::sync() const {
    for (const auto& [path, file] : files_) {
        file.sync();
    }
}

void PartialOutput::save(std::size_t steps) {
    sync();
    const Json journal = {
        {"version", kJournalVersion}, {"settings", settings_}, {"steps", steps}, {"kept", kept_}};
    write_output_file(folder_ / kQuantizeJournalFile, journal.dump(2) + "\n", kPartialSuffix);
    saved_steps_ = steps;
}

void PartialOutput::write(const std::string& tensor, std::uint64_t first_byte,
                          std::span<const std::byte> bytes) const {
    const StoredTensor* place = contents_->find(tensor);
    ensure(place != nullptr && first_byte + bytes.size() <= place->bytes,
           "a write lies inside a declared tensor");
    const OutputFile& file = files_.at(place->file->path());
    if (place->row_stride == 0) {
        file.write(place->offset + first_byte, bytes);
    } else {
        write_between_rows(*place, first_byte, bytes, file);
    }
}

void PartialOutput::copy(const StoredTensor& source, const std::string& tensor) const {
    constexpr std::uint64_t kPieceBytes = 1 << 20;
    std::vector<std::uint8_t> piece;
    for (std::uint64_t first = 0; first < source.bytes; first += kPieceBytes) {
        piece.resize(std::min(kPieceBytes, source.bytes - first));
        source.read(first, piece);
        write(tensor, first, std::as_bytes(std::span(piece)));
    }
}

void PartialOutput::finish() {
    for (const SafetensorsFile& shard : shards_) {
        fs::rename(partial_path(shard), folder_ / shard.name);
    }
    for (const SideFile& file : side_files_) {
        fs::create_directories((folder_ / file.name).parent_path());
        write_output_file(folder_ / file.name, file.content, kPartialSuffix);
    }
    locked_folder_->sync();
    fs::remove(folder_ / kQuantizeJournalFile);
}

fs::path PartialOutput::partial_path(const SafetensorsFile& shard) const {
    return folder_ / (shard.name + kPartialSuffix);
}

}  // namespace halfbyte
