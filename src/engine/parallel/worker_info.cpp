#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "base/system.h"
#include "distributed/placement.h"
#include "engine/parallel/local_workers.h"

namespace halfbyte {
namespace {

std::string host_name() {
    std::array<char, 256> name = {};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

/// Processes that a launcher has bound differ in this, and keep their own CPUs.
std::string describe_cpus(std::span<const MemoryDomain> domains) {
    std::string text;
    for (const MemoryDomain& domain : domains) {
        text += fmt::format(" {}", fmt::join(domain.cpus, " "));
    }
    return text;
}

}  // namespace

WorkerInfo place_worker(ControlPlane& control_plane, const Layout& layout, int rank,
                        const NodeOfGpu& node_of_gpu) {
    const std::vector<MemoryDomain> domains = find_memory_domains();
    const std::vector<std::string> hosts = control_plane.all_gather(rank, host_name());
    const std::vector<std::string> cpus = control_plane.all_gather(rank, describe_cpus(domains));

    // The copies of a shard come side by side, so that they land in one domain and share it.
    std::vector<int> rivals;
    for (int shard = 0; shard < layout.tp; ++shard) {
        for (int other = shard; other < control_plane.size(); other += layout.tp) {
            if (hosts[other] == hosts[rank] && cpus[other] == cpus[rank]) {
                rivals.push_back(other);
            }
        }
    }
    const auto count = static_cast<int>(rivals.size());
    const auto index = static_cast<int>(std::ranges::find(rivals, rank) - rivals.begin());
    const Placement placement = node_of_gpu ? place_beside_device(domains, node_of_gpu(rank))
                                            : place_rank(domains, index, count);

    std::set<std::pair<int, int>> held_shards;
    for (int other = 0; other < count; ++other) {
        held_shards.emplace(place_rank(domains, other, count).nodes.front(),
                            rivals[other] % layout.tp);
    }
    const auto neighbours = static_cast<int>(std::ranges::count(hosts, hosts[rank]));

    const int cores = std::min(available_cores() / count,
                               available_cores(placement.cpus, "/") / placement.sharers);
    if (domains.size() > 1) {
        bind_this_thread(placement);
    }

    const auto least = [&control_plane, rank](std::size_t bytes) {
        for (const std::string& each : control_plane.all_gather(rank, std::to_string(bytes))) {
            bytes = std::min<std::size_t>(bytes, std::stoull(each));
        }
        return bytes;
    };
    const RankPlace place = {
        .shard = {layout, rank % layout.tp},
        .neighbours = neighbours,
        .held_shards =
            control_plane.spans_processes() ? neighbours : static_cast<int>(held_shards.size()),
        .on_host = neighbours,
        .shows_progress = rank == 0,
        .least = least,
    };
    return {rank, std::max(1, cores), placement.nodes, place};
}

}  // namespace halfbyte
