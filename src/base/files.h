#pragma once

#include <filesystem>
#include <string>

namespace halfbyte {

/// A whole text file, less its UTF-8 byte-order mark. Errors name the file and the cause, which
/// may be that it is a Git LFS pointer.
std::string read_text_file(const std::filesystem::path& path);

/// Whether these first bytes of a file are a Git LFS pointer instead of the real content.
bool is_lfs_pointer(std::string_view first_bytes);

}  // namespace halfbyte
