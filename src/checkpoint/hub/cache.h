#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace halfbyte {

/// A file of a repository, as the hub describes it.
struct HubFile {
    std::string name;
    std::string etag;  // a hash of the content, and the name of its blob
    std::uint64_t size = 0;
};

/// Whether a commit or an etag is hexadecimal, and so is safe as a file name.
bool is_hash(std::string_view text);

/// A file that is open for writing, made with its folders if it is missing.
class WritableFile {
public:
    explicit WritableFile(std::filesystem::path path);
    WritableFile(const WritableFile&) = delete;
    WritableFile& operator=(const WritableFile&) = delete;
    ~WritableFile();

    /// Locks it until it is closed, as huggingface_hub does. Calls `on_wait` if it must wait.
    void lock(const std::function<void()>& on_wait = [] {}) const;

    /// Takes an offset so that, where a file system ignores locks, two writers still agree.
    void write(std::uint64_t offset, std::string_view bytes) const;

    /// Flushes its first `size` bytes to disk and renames it.
    void finish(std::uint64_t size, const std::filesystem::path& destination) const;

private:
    [[noreturn]] void fail_to_write() const;

    std::filesystem::path path_;
    int descriptor_;
};

/// One model's part of the Hugging Face cache:
///     models--ORG--NAME/blobs/ETAG                the content
///     models--ORG--NAME/snapshots/COMMIT/FILE     a relative link to a blob
///     models--ORG--NAME/refs/BRANCH-OR-TAG        a commit
///     .locks/models--ORG--NAME/ETAG.lock
class HubCache {
public:
    HubCache(const std::filesystem::path& root, const std::string& id);

    std::filesystem::path snapshot(const std::string& commit) const;
    std::filesystem::path blob(const HubFile& file) const;
    std::filesystem::path partial_blob(const HubFile& file) const;
    std::filesystem::path lock_file(const std::string& name) const;

    bool has_blob(const HubFile& file) const;

    /// How much of the file need not be downloaded.
    std::uint64_t bytes_held(const HubFile& file) const;

    void require_free_space(std::uint64_t bytes) const;
    void link(const std::string& commit, const HubFile& file) const;

    /// What a branch or a tag was last seen to name. A commit's full hash names itself.
    std::optional<std::string> commit_of(const std::string& revision) const;
    void set_commit(const std::string& revision, const std::string& commit) const;

private:
    std::filesystem::path folder_;
    std::filesystem::path locks_;
};

}  // namespace halfbyte
