#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace halfbyte {

/// The folders of the cgroups, of either version, whose limits bind this process. `controller` is
/// such as "memory". /proc and /sys are read under `root`.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root,
                                                  std::string_view controller);

}  // namespace halfbyte
