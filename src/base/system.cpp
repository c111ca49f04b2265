#include "base/system.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include "base/error.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// The words of each line; no lines if the file is missing.
std::vector<Words> read_table(const fs::path& path) {
    std::vector<Words> table;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        std::istringstream stream(line);
        Words& words = table.emplace_back();
        for (std::string word; stream >> word;) {
            words.push_back(word);
        }
    }
    return table;
}

/// Nothing for "max" and -1, which is how cgroups say that there is no limit.
std::optional<std::int64_t> to_amount(std::string_view word) {
    std::int64_t amount = -1;
    std::from_chars(word.data(), word.data() + word.size(), amount);
    return amount >= 0 ? std::optional(amount) : std::nullopt;
}

std::optional<std::int64_t> read_amount(const fs::path& path, std::size_t column = 0) {
    const std::vector<Words> table = read_table(path);
    return table.empty() || column >= table[0].size() ? std::nullopt : to_amount(table[0][column]);
}

std::optional<std::int64_t> find_amount(const std::vector<Words>& table, std::string_view name) {
    for (const Words& words : table) {
        if (words.size() >= 2 && words[0] == name) {
            return to_amount(words[1]);
        }
    }
    return std::nullopt;
}

bool lists(std::string_view comma_separated, std::string_view item) {
    return fmt::format(",{},", comma_separated).find(fmt::format(",{},", item)) !=
           std::string::npos;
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

/// The folders of the cgroups, of either version, whose limits bind this process.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
    std::vector<fs::path> folders;
    // A line is: id parent device subtree mount-point options... - type source options
    for (const Words& mount : read_table(root / "proc/self/mountinfo")) {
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

struct MemoryFiles {
    const char* limit;
    const char* usage;
    const char* stat_prefix;  // of the counts that include descendants
};

// Past memory.high a process is not killed, but it crawls.
constexpr std::array kMemoryFiles{
    MemoryFiles{"memory.max", "memory.current", ""},
    MemoryFiles{"memory.high", "memory.current", ""},
    MemoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
};

std::optional<std::int64_t> memory_left(const fs::path& folder, const MemoryFiles& files) {
    const std::optional<std::int64_t> limit = read_amount(folder / files.limit);
    if (!limit) {
        return std::nullopt;
    }
    std::int64_t used = read_amount(folder / files.usage).value_or(0);
    const std::vector<Words> stat = read_table(folder / "memory.stat");
    for (const char* cache : {"active_file", "inactive_file"}) {
        used -= find_amount(stat, fmt::format("{}{}", files.stat_prefix, cache)).value_or(0);
    }
    return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

std::optional<std::int64_t> cpu_quota(const fs::path& folder) {
    auto quota = read_amount(folder / "cpu.max");
    auto period = read_amount(folder / "cpu.max", 1);
    if (!period) {
        quota = read_amount(folder / "cpu.cfs_quota_us");
        period = read_amount(folder / "cpu.cfs_period_us");
    }
    // Rounded down: threads that work in step all wait while one is throttled.
    return quota && period > 0 ? std::optional(*quota / *period) : std::nullopt;
}

std::vector<int> allowed_cpus() {
    // One cpu_set_t holds 1024 CPUs, and the kernel refuses a mask that is shorter than its own.
    std::array<cpu_set_t, 8> mask{};
    const bool known = sched_getaffinity(0, sizeof(mask), mask.data()) == 0;
    const long online = sysconf(_SC_NPROCESSORS_ONLN);

    std::vector<int> cpus;
    for (int cpu = 0; cpu < std::ssize(mask) * CPU_SETSIZE; ++cpu) {
        if (known ? CPU_ISSET_S(cpu, sizeof(mask), mask.data()) != 0 : cpu < online) {
            cpus.push_back(cpu);
        }
    }
    return cpus;
}

}  // namespace

std::size_t available_memory(const fs::path& root) {
    const auto kibibytes = find_amount(read_table(root / "proc/meminfo"), "MemAvailable:");
    std::int64_t least =
        kibibytes ? *kibibytes * 1024 : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const fs::path& folder : cgroup_folders(root, "memory")) {
        for (const MemoryFiles& files : kMemoryFiles) {
            least = std::min(least, memory_left(folder, files).value_or(least));
        }
    }
    return least;
}

std::string cpu_name(const fs::path& root) {
    // A virtual machine often gives several generations one name, so the numbers matter too.
    const std::set<Words> wanted = {
        {"model", "name"}, {"cpu", "family"}, {"model"}, {"CPU", "part"}, {"CPU", "implementer"}};
    std::string name;
    for (const Words& line : read_table(root / "proc/cpuinfo")) {
        if (line.empty()) {
            break;  // The first processor's lines end here.
        }
        const auto colon = std::ranges::find(line, ":");
        if (colon != line.end() && wanted.contains({line.begin(), colon})) {
            for (const std::string& word : std::span(colon + 1, line.end())) {
                name += (name.empty() ? "" : " ") + word;
            }
        }
    }
    return name.empty() ? "unknown CPU" : name;
}

int available_cores() {
    return available_cores(allowed_cpus(), "/");
}

int available_cores(std::span<const int> cpus, const fs::path& root) {
    // A core goes by the first of its hyperthreads, which begins a list such as "0,64" or "0-1".
    std::set<std::int64_t> cores;
    for (const int cpu : cpus) {
        const fs::path topology = root / fmt::format("sys/devices/system/cpu/cpu{}/topology", cpu);
        cores.insert(read_amount(topology / "thread_siblings_list").value_or(cpu));
    }

    std::int64_t least = std::ssize(cores);
    for (const fs::path& folder : cgroup_folders(root, "cpu")) {
        least = std::min(least, cpu_quota(folder).value_or(least));
    }
    return std::max(static_cast<int>(least), 1);
}

void require_disk_space(const std::filesystem::path& folder, std::uint64_t bytes) {
    // Some file systems cannot tell. A full disk then shows in a failed write.
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(folder, error);
    if (!error && space.capacity > 0 && space.available < bytes) {
        fail("{}: the checkpoint needs {}, but the disk has only {} free", folder.string(),
             format_bytes(bytes), format_bytes(space.available));
    }
}

}  // namespace halfbyte
