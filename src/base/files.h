#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace halfbyte {

/// A whole file. Errors name the file and the cause, which may be that it is a Git LFS pointer.
std::string read_file(const std::filesystem::path& path);

/// The same for a UTF-8 file, less its byte-order mark.
std::string read_text_file(const std::filesystem::path& path);

/// Whether these first bytes of a file are a Git LFS pointer instead of the real content.
bool is_lfs_pointer(std::string_view first_bytes);

}  // namespace halfbyte
