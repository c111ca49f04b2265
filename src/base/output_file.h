#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace halfbyte {

/// An open file or folder. Every failure names it and the cause.
class OutputFile {
public:
    /// `flags` are those of open(2).
    OutputFile(std::filesystem::path path, int flags);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    ~OutputFile();

    void resize(std::uint64_t bytes) const;

    /// Thread-safe.
    void write(std::uint64_t offset, std::span<const std::byte> bytes) const;

    void append(std::string_view text) const;

    /// Waits until all that was written is on the disk.
    void sync() const;

    /// False if another process holds the lock. It lasts as long as this object, or the process.
    bool try_lock() const;

    /// Waits for the lock.
    void lock() const;

private:
    std::filesystem::path path_;
    int descriptor_;
};

/// For the start of a long run. Makes the folders above `path`, and fails if it cannot be written.
void check_writable(const std::filesystem::path& path);

/// Whatever happens meanwhile, the file holds either what it held before or all of `text`. A link
/// is followed, and permissions are kept. A file's only writer may choose the `draft_suffix`, so
/// that its next draft replaces one that a kill has left.
void write_output_file(const std::filesystem::path& path, std::string_view text,
                       std::string_view draft_suffix = {});

}  // namespace halfbyte
