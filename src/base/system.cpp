#include "base/system.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include "base/cgroups.h"
#include "base/error.h"
#include "base/format_bytes.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

/// The number that a file starts with, or that follows the word `name`. Nothing for a missing file,
/// nor for "max" and -1, which is how cgroups say that there is no limit.
std::optional<std::int64_t> read_amount(const fs::path& path, std::string_view name = {}) {
    std::ifstream file(path);
    for (std::string word; word != name && file >> word;) {
    }
    std::int64_t amount = 0;
    return file >> amount && amount >= 0 ? std::optional(amount) : std::nullopt;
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

    for (const char* cache : {"active_file", "inactive_file"}) {
        used -=
            read_amount(folder / "memory.stat", std::string(files.stat_prefix) + cache).value_or(0);
    }
    return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

std::optional<std::int64_t> cpu_quota(const fs::path& folder) {
    std::int64_t quota = read_amount(folder / "cpu.cfs_quota_us").value_or(0);
    std::int64_t period = read_amount(folder / "cpu.cfs_period_us").value_or(0);
    std::ifstream(folder / "cpu.max") >> quota >> period;  // version 2; "max" reads as 0

    // Rounded down: threads that work in step all wait while one is throttled.
    return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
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
    const auto kibibytes = read_amount(root / "proc/meminfo", "MemAvailable:");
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
    const std::set<std::string> wanted = {"model name", "cpu family", "model", "CPU part",
                                          "CPU implementer"};

    std::string name;
    std::ifstream file(root / "proc/cpuinfo");
    // An empty line ends those of the first processor.
    for (std::string line; std::getline(file, line) && !line.empty();) {
        if (wanted.contains(split_list(line, ':').front())) {
            std::istringstream words(line.substr(line.find(':') + 1));
            for (std::string word; words >> word;) {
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

void require_disk_space(const std::filesystem::path& folder, std::uint64_t bytes,
                        std::string_view advice) {
    // Some file systems cannot tell. A full disk then shows in a failed write.
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(folder, error);
    if (!error && space.capacity > 0 && space.available < bytes) {
        fail("{}: the checkpoint needs {}, but the disk has only {} free{}", folder.string(),
             format_bytes(bytes), format_bytes(space.available), advice);
    }
}

}  // namespace halfbyte
