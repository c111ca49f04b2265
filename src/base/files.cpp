#include "base/files.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/text_encoding.h"

namespace halfbyte {

std::string read_file(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) {
        fail("{}: cannot be read: {}", path.string(), std::strerror(errno));
    }
    if (std::filesystem::is_directory(path)) {
        fail("{}: is a folder, not a file", path.string());
    }

    // The size is only a hint: a pipe has none, and a file under /proc states a wrong one.
    std::error_code no_size;
    const std::uintmax_t size = std::filesystem::file_size(path, no_size);
    std::string text;
    text.reserve(no_size ? 0 : size);
    for (std::array<char, 16 << 10> block{}; file;) {
        file.read(block.data(), block.size());
        text.append(block.data(), file.gcount());
    }

    if (is_lfs_pointer(text)) {
        fail("{}: is a Git LFS pointer, not the file itself; run `git lfs pull`", path.string());
    }
    return text;
}

std::string read_text_file(const std::filesystem::path& path) {
    std::string text = read_file(path);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
        fail("{}: is saved as UTF-16; save it as UTF-8", path.string());
    }
    drop_byte_order_mark(text);
    return text;
}

bool is_lfs_pointer(std::string_view first_bytes) {
    return first_bytes.starts_with("version https://git-lfs");
}

}  // namespace halfbyte
