#include "toolkit/synth/output_folder.h"

#include <utility>

#include "base/error.h"
#include "base/output_file.h"

namespace halfbyte {

namespace fs = std::filesystem;

OutputFolder::OutputFolder(fs::path path) : path_(std::move(path)) {
    std::error_code error;
    if (fs::exists(path_, error) && !fs::is_directory(path_, error)) {
        fail("{}: is a file; give a new or empty folder", path_.string());
    }
    const bool is_new = fs::create_directories(path_, error);
    const bool is_empty = !error && fs::is_empty(path_, error);
    if (error) {
        fail("{}: cannot be written: {}", path_.string(), error.message());
    }
    if (!is_empty) {
        fail("{}: is not empty; remove it, or give a new or empty folder", path_.string());
    }
    if (is_new) {
        made_.push_back(path_);
    }
}

OutputFolder::~OutputFolder() {
    for (; !made_.empty(); made_.pop_back()) {
        std::error_code ignored;
        fs::remove(made_.back(), ignored);
    }
}

fs::path OutputFolder::write(const char* name, std::string_view text) {
    const fs::path& path = made_.emplace_back(path_ / name);
    write_output_file(path, text);
    return path;
}

}  // namespace halfbyte
