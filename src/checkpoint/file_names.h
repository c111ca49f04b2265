#pragma once

#include <algorithm>
#include <filesystem>
#include <string>

namespace halfbyte {

/// Judges the name alone: in a hub cache, the files are links that lead out of the folder.
inline bool stays_inside_folder(const std::string& name) {
    const std::filesystem::path path(name);
    return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
           std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace halfbyte
