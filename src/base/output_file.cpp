#include "base/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"

namespace halfbyte {
namespace {

[[noreturn]] void fail_writing(const std::filesystem::path& path) {
    const int cause = errno;
    fail("{}: cannot be written: {}", path.string(), std::strerror(cause));
}

/// Some file systems have no permissions, which must not stop the write.
void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) {
    std::error_code error;
    if (const std::filesystem::file_status status = std::filesystem::status(from, error); !error) {
        std::filesystem::permissions(to, status.permissions(), error);
    }
}

}  // namespace

OutputFile::OutputFile(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) {
        fail_writing(path_);
    }
}

OutputFile::~OutputFile() {
    ::close(descriptor_);
}

void OutputFile::resize(std::uint64_t bytes) const {
    if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
        fail_writing(path_);
    }
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t written =
            ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (written >= 0) {
            offset += written;
            bytes = bytes.subspan(written);
        } else if (errno != EINTR) {
            fail_writing(path_);
        }
    }
}

void OutputFile::append(std::string_view text) const {
    write(::lseek(descriptor_, 0, SEEK_END), std::as_bytes(std::span(text)));
}

void OutputFile::sync() const {
    // Some file systems cannot sync a folder.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) {
        fail_writing(path_);
    }
}

bool OutputFile::try_lock() const {
    // Some network file systems have no locks, which must not stop the only writer.
    return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void OutputFile::lock() const {
    while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
}

void check_writable(const std::filesystem::path& path) {
    const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    if (::access((folder / ".").c_str(), W_OK) != 0) {
        fail_writing(path);
    }
}

void write_output_file(const std::filesystem::path& path, std::string_view text,
                       std::string_view draft_suffix) {
    const std::filesystem::path target =
        std::filesystem::is_symlink(path) ? std::filesystem::weakly_canonical(path) : path;
    const std::string draft =
        target.string() +
        (draft_suffix.empty() ? fmt::format(".{}.tmp", ::getpid()) : std::string(draft_suffix));
    const OutputFile file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    try {
        copy_permissions(target, draft);
        file.append(text);
        file.sync();
        if (std::rename(draft.c_str(), target.c_str()) != 0) {
            fail_writing(path);
        }
    } catch (const Error&) {
        ::unlink(draft.c_str());
        throw;
    }
}

}  // namespace halfbyte
