#pragma once

#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/output_file.h"

namespace halfbyte {

/// A folder that was new or empty. Unless `keep` is called, it is put back as it was found.
class OutputFolder {
public:
    explicit OutputFolder(std::filesystem::path path) : path_(std::move(path)) {
        std::error_code error;
        if (std::filesystem::exists(path_, error) && !std::filesystem::is_directory(path_, error)) {
            fail("{}: is a file; give a new or empty folder", path_.string());
        }
        const bool is_new = std::filesystem::create_directories(path_, error);
        const bool is_empty = !error && std::filesystem::is_empty(path_, error);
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

    OutputFolder(const OutputFolder&) = delete;
    OutputFolder& operator=(const OutputFolder&) = delete;

    ~OutputFolder() {
        for (; !made_.empty(); made_.pop_back()) {
            std::error_code ignored;
            std::filesystem::remove(made_.back(), ignored);
        }
    }

    /// Writes or replaces a file, and returns its path.
    std::filesystem::path write(const char* name, std::string_view text) {
        const std::filesystem::path& path = made_.emplace_back(path_ / name);
        write_output_file(path, text);
        return path;
    }

    void keep() { made_.clear(); }

private:
    std::filesystem::path path_;
    std::vector<std::filesystem::path> made_;  // the folder, if it is new, and then its files
};

}  // namespace halfbyte
