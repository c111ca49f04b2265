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

    /// Waits until all that was written is on the disk.
    void sync() const;

    /// False if another process holds the lock. It lasts as long as this object, or the process.
    bool try_lock() const;

private:
    [[noreturn]] void fail_writing() const;

    std::filesystem::path path_;
    int descriptor_;
};

/// Marks a file that is not whole yet.
inline constexpr const char* kPartialSuffix = ".partial";

/// Whatever happens meanwhile, `path` holds either what it held before or all of `content`.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace halfbyte
