#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/output_file.h"

namespace halfbyte {

/// A file of a repository, as the hub describes it.
struct HubFile {
    std::string name;
    std::string etag;  // a hash of the content, and the name of its blob
    std::uint64_t size = 0;
};

/// Whether a commit or an etag is hexadecimal, and so is safe as a file name.
bool is_hash(std::string_view text);

/// For writing. It is made, with its folders, if it is missing.
OutputFile open_in_cache(const std::filesystem::path& path);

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
