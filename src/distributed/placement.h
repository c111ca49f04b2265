#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace halfbyte {

/// A NUMA node, and those of its logical CPUs that this process may use.
struct MemoryDomain {
    int node = 0;
    std::vector<int> cpus;
};

/// From hwloc. At least one.
std::vector<MemoryDomain> find_memory_domains();

struct Placement {
    std::vector<int> nodes;
    std::vector<int> cpus;
    int sharers = 1;  // ranks on these CPUs
};

/// Divides the domains among `count` ranks, or the ranks among the domains, keeping neighbours
/// together.
Placement place_rank(std::span<const MemoryDomain> domains, int index, int count);

/// The NUMA node that a PCI device is attached to, if /sys under `root` says.
std::optional<int> node_of_pci_device(std::string_view bus_id,
                                      const std::filesystem::path& root = "/");

/// For a rank whose device is on `node`. It gets all the domains if that is not one of them.
Placement place_beside_device(std::span<const MemoryDomain> domains, std::optional<int> node);

/// The threads that this one starts inherit it, and memory is placed where it is first written.
void bind_this_thread(const Placement& placement);

}  // namespace halfbyte
