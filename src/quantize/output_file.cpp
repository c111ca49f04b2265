#include "quantize/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace halfbyte {

OutputFile::OutputFile(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) {
        fail_writing();
    }
}

OutputFile::~OutputFile() {
    ::close(descriptor_);
}

void OutputFile::resize(std::uint64_t bytes) const {
    if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
        fail_writing();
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
            fail_writing();
        }
    }
}

void OutputFile::sync() const {
    // Some file systems cannot sync a folder.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) {
        fail_writing();
    }
}

bool OutputFile::try_lock() const {
    // Some network file systems have no locks, which must not stop the only writer.
    return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void OutputFile::fail_writing() const {
    const int cause = errno;
    fail("{}: cannot be written: {}", path_.string(), std::strerror(cause));
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
    const std::string partial = path.string() + kPartialSuffix;
    const OutputFile file(partial, O_WRONLY | O_CREAT | O_TRUNC);
    file.write(0, std::as_bytes(std::span(content)));
    file.sync();
    std::filesystem::rename(partial, path);
}

}  // namespace halfbyte
