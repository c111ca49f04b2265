#include "checkpoint/hub/cache.h"

#include <fcntl.h>

#include <fstream>

#include "base/error.h"
#include "base/system.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kCommitDigits = 40;

std::optional<std::uint64_t> size_of(const fs::path& path) {
    std::error_code error;
    const std::uint64_t size = fs::file_size(path, error);
    return error ? std::nullopt : std::optional(size);
}

void make_folder(const fs::path& folder) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) {
        fail("{} cannot be made: {}; HF_HOME chooses where the cache is", folder.string(),
             error.message());
    }
}

std::string folder_name(std::string id) {
    if (const std::size_t slash = id.find('/'); slash != std::string::npos) {
        id.replace(slash, 1, "--");
    }
    return "models--" + id;
}

}  // namespace

bool is_hash(std::string_view text) {
    return !text.empty() && text.size() <= 128 &&
           text.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

OutputFile open_in_cache(const fs::path& path) {
    make_folder(path.parent_path());
    return {path, O_RDWR | O_CREAT | O_NOFOLLOW};
}

HubCache::HubCache(const fs::path& root, const std::string& id)
    : folder_(root / folder_name(id)), locks_(root / ".locks" / folder_name(id)) {
    if (root.empty()) {
        fail("there is no folder for the model cache; set HF_HOME or HOME");
    }
}

fs::path HubCache::snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
}

fs::path HubCache::blob(const HubFile& file) const {
    return folder_ / "blobs" / file.etag;
}

fs::path HubCache::partial_blob(const HubFile& file) const {
    return blob(file).concat(".incomplete");
}

fs::path HubCache::lock_file(const std::string& name) const {
    return locks_ / (name + ".lock");
}

bool HubCache::has_blob(const HubFile& file) const {
    return size_of(blob(file)) == file.size;
}

std::uint64_t HubCache::bytes_held(const HubFile& file) const {
    if (has_blob(file)) {
        return file.size;
    }
    const std::uint64_t partial = size_of(partial_blob(file)).value_or(0);
    return partial <= file.size ? partial : 0;  // a longer one is not this file
}

void HubCache::require_free_space(std::uint64_t bytes) const {
    make_folder(folder_ / "blobs");
    require_disk_space(folder_ / "blobs", bytes, "; HF_HOME chooses where the cache is");
}

void HubCache::link(const std::string& commit, const HubFile& file) const {
    const fs::path path = snapshot(commit) / file.name;
    if (fs::exists(path)) {
        return;
    }
    make_folder(path.parent_path());
    fs::remove(path);  // a link whose blob is gone

    std::error_code error;
    fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, error);
    if (error && error != std::errc::file_exists) {  // a file system without links
        fs::rename(blob(file), path);
    }
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
    if (revision.size() == kCommitDigits && is_hash(revision)) {
        return revision;
    }
    std::string commit;
    std::ifstream(folder_ / "refs" / revision) >> commit;
    return is_hash(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::set_commit(const std::string& revision, const std::string& commit) const {
    if (commit_of(revision) == commit) {
        return;  // so a cache that is up to date may be read-only
    }
    const OutputFile guard = open_in_cache(lock_file("refs"));
    guard.lock();

    const fs::path path = folder_ / "refs" / revision;
    const fs::path draft = fs::path(path).concat(".incomplete");
    const OutputFile ref = open_in_cache(draft);
    ref.resize(0);
    ref.append(commit);
    ref.sync();
    fs::rename(draft, path);
}

}  // namespace halfbyte
