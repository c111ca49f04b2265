#pragma once

#include <span>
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

/// The threads that this one starts inherit it, and memory is placed where it is first written.
void bind_this_thread(const Placement& placement);

}  // namespace halfbyte
