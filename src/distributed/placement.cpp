#include "distributed/placement.h"

#include <hwloc.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

CpuSet empty_cpu_set() {
    return {hwloc_bitmap_alloc(), hwloc_bitmap_free};
}

Topology load_topology() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0 || hwloc_topology_load(topology) != 0) {
        fail("hwloc cannot read this machine's topology: {}", std::strerror(errno));
    }
    return {topology, hwloc_topology_destroy};
}

}  // namespace

std::vector<MemoryDomain> find_memory_domains() {
    const Topology topology = load_topology();
    const CpuSet unclaimed = empty_cpu_set();
    if (hwloc_get_cpubind(topology.get(), unclaimed.get(), HWLOC_CPUBIND_THREAD) != 0) {
        hwloc_bitmap_fill(unclaimed.get());
    }

    // A node of memory alone lists its neighbour's CPUs, which are claimed by then.
    std::vector<MemoryDomain> domains;
    hwloc_obj_t node = nullptr;
    while ((node = hwloc_get_next_obj_by_type(topology.get(), HWLOC_OBJ_NUMANODE, node)) !=
           nullptr) {
        MemoryDomain domain = {static_cast<int>(node->os_index)};
        for (int cpu = -1; (cpu = hwloc_bitmap_next(node->cpuset, cpu)) != -1;) {
            if (hwloc_bitmap_isset(unclaimed.get(), cpu) != 0) {
                hwloc_bitmap_clr(unclaimed.get(), cpu);
                domain.cpus.push_back(cpu);
            }
        }
        if (!domain.cpus.empty()) {
            domains.push_back(std::move(domain));
        }
    }
    if (domains.empty()) {
        fail("hwloc finds no NUMA node with a CPU that this process may use");
    }
    return domains;
}

Placement place_rank(std::span<const MemoryDomain> domains, int index, int count) {
    const auto first_domain = [&](int rank) { return rank * domains.size() / count; };
    const std::size_t first = first_domain(index);
    const std::size_t end = std::max(first_domain(index + 1), first + 1);

    Placement placement = {.sharers = 0};
    for (const MemoryDomain& domain : domains.subspan(first, end - first)) {
        placement.nodes.push_back(domain.node);
        placement.cpus.insert(placement.cpus.end(), domain.cpus.begin(), domain.cpus.end());
    }
    for (int rank = 0; rank < count; ++rank) {
        placement.sharers += first_domain(rank) == first ? 1 : 0;
    }
    return placement;
}

std::optional<int> node_of_pci_device(std::string_view bus_id, const std::filesystem::path& root) {
    std::ifstream file(root / "sys/bus/pci/devices" / ascii_lower_case(bus_id) / "numa_node");
    int node = 0;
    return file >> node && node >= 0 ? std::optional(node) : std::nullopt;
}

Placement place_beside_device(std::span<const MemoryDomain> domains, std::optional<int> node) {
    const auto own = std::ranges::find(domains, node.value_or(-1), &MemoryDomain::node);
    return own != domains.end() ? Placement{{own->node}, own->cpus} : place_rank(domains, 0, 1);
}

void bind_this_thread(const Placement& placement) {
    const CpuSet cpus = empty_cpu_set();
    for (const int cpu : placement.cpus) {
        hwloc_bitmap_set(cpus.get(), cpu);
    }
    if (hwloc_set_cpubind(load_topology().get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
        log_error("A rank cannot be bound to NUMA node {}, and may run slowly: {}",
                  placement.nodes.front(), std::strerror(errno));
    }
}

}  // namespace halfbyte
