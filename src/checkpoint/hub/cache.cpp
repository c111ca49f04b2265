#include "checkpoint/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/progress.h"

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

WritableFile::WritableFile(fs::path path) : path_(std::move(path)) {
    make_folder(path_.parent_path());
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor_ < 0) {
        fail_to_write();
    }
}

WritableFile::~WritableFile() {
    ::close(descriptor_);
}

void WritableFile::lock(const std::function<void()>& on_wait) const {
    // Any other failure means that the file system has no locks.
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        on_wait();
        while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
        }
    }
}

void WritableFile::write(std::uint64_t offset, std::string_view bytes) const {
    while (!bytes.empty()) {
        const ssize_t written =
            ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (written >= 0) {
            bytes.remove_prefix(written);
            offset += written;
        } else if (errno != EINTR) {
            fail_to_write();
        }
    }
}

void WritableFile::finish(std::uint64_t size, const fs::path& destination) const {
    if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0 || ::fdatasync(descriptor_) != 0) {
        fail_to_write();
    }
    fs::rename(path_, destination);
}

void WritableFile::fail_to_write() const {
    fail("{} cannot be written: {}", path_.string(), std::strerror(errno));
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
    std::error_code error;
    const fs::space_info space = fs::space(folder_ / "blobs", error);
    // Some network file systems report no capacity at all.
    if (!error && space.capacity > 0 && space.available < bytes) {
        fail("the download needs {} but {} has {} free; HF_HOME chooses where the cache is",
             format_bytes(bytes), folder_.string(), format_bytes(space.available));
    }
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
    const WritableFile guard(lock_file("refs"));
    guard.lock();

    const fs::path path = folder_ / "refs" / revision;
    const WritableFile ref(fs::path(path).concat(".incomplete"));
    ref.write(0, commit);
    ref.finish(commit.size(), path);
}

}  // namespace halfbyte
