#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace halfbyte {

/// A folder that was new or empty. Unless `keep` is called, it is put back as it was found.
class OutputFolder {
public:
    explicit OutputFolder(std::filesystem::path path);
    OutputFolder(const OutputFolder&) = delete;
    OutputFolder& operator=(const OutputFolder&) = delete;
    ~OutputFolder();

    /// Writes or replaces a file, and returns its path.
    std::filesystem::path write(const char* name, std::string_view text);

    void keep() { made_.clear(); }

private:
    std::filesystem::path path_;
    std::vector<std::filesystem::path> made_;  // the folder, if it is new, and then its files
};

}  // namespace halfbyte
