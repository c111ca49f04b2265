#include "base/cgroups.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>

#include "base/strings.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

bool lists(std::string_view comma_separated, std::string_view item) {
    return std::ranges::count(split_list(comma_separated), item) > 0;
}

/// This process's path in a hierarchy. Version 2's is the one that lists no controller.
std::optional<fs::path> own_cgroup(const fs::path& root, std::string_view controller) {
    std::ifstream file(root / "proc/self/cgroup");
    std::string id;
    std::string controllers;
    std::string path;
    while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
           std::getline(file, path)) {
        if (lists(controllers, controller)) {
            return path;
        }
    }
    return std::nullopt;
}

}  // namespace

std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
    std::vector<fs::path> folders;
    // A line is: id parent device subtree mount-point options... - type source options
    std::ifstream mounts(root / "proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        const std::vector<std::string> mount = split_list(line, ' ');
        if (mount.size() < 10) {
            continue;
        }
        const std::string& type = mount[mount.size() - 3];
        const bool unified = type == "cgroup2";
        if (!unified && !(type == "cgroup" && lists(mount.back(), controller))) {
            continue;
        }
        const std::optional<fs::path> own = own_cgroup(root, unified ? "" : controller);
        if (!own) {
            continue;
        }

        // A container sees only a subtree of the hierarchy.
        fs::path folder = root / fs::path(mount[4]).relative_path();
        folders.push_back(folder);
        for (const fs::path& name : own->lexically_relative(mount[3])) {
            if (name == "." || name == "..") {
                break;
            }
            folders.push_back(folder /= name);
        }
    }
    return folders;
}

}  // namespace halfbyte
