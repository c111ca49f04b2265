#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"

namespace halfbyte {

/// A new, empty folder that is removed with all that it holds.
class TempFolder {
public:
    TempFolder() {
        std::string name = std::filesystem::temp_directory_path() / "halfbyte-test-XXXXXX";
        ensure(::mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
        path_ = name;
    }

    /// Starts as a copy of `original`.
    explicit TempFolder(const std::filesystem::path& original) : TempFolder() {
        std::filesystem::copy(original, path_, std::filesystem::copy_options::recursive);
    }

    TempFolder(const TempFolder&) = delete;
    TempFolder& operator=(const TempFolder&) = delete;

    ~TempFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path operator/(const std::filesystem::path& name) const {
        return path_ / name;
    }

    /// Writes or replaces a file, making its folders, and returns its path.
    std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const {
        std::filesystem::path file = path_ / name;
        std::filesystem::create_directories(file.parent_path());
        std::ofstream(file, std::ios::binary) << bytes;
        return file;
    }

private:
    std::filesystem::path path_;
};

}  // namespace halfbyte
