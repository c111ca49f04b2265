#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/progress.h"  // format_bytes, to print an amount of memory

namespace halfbyte {

/// Bytes that this process can still use: the least of what the machine has available and what
/// each cgroup above the process leaves. Page cache that can be reclaimed counts as free.
/// /proc and /sys are read under `root`.
std::size_t available_memory(const std::filesystem::path& root = "/");

/// Fails, with both sizes, unless the folder's disk has this much room. `advice` ends the
/// message.
void require_disk_space(const std::filesystem::path& folder, std::uint64_t bytes,
                        std::string_view advice = {});

/// The processor's name and model numbers, from /proc/cpuinfo under `root`.
std::string cpu_name(const std::filesystem::path& root = "/");

/// How many threads are worth running: the physical cores in this thread's affinity mask, or the
/// cgroup's CPU quota if that is less. At least 1.
int available_cores();

/// The same for the given logical CPUs, reading /proc and /sys under `root`.
int available_cores(std::span<const int> cpus, const std::filesystem::path& root);

}  // namespace halfbyte
