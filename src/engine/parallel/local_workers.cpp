#include "engine/parallel/local_workers.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/log.h"
#include "base/system.h"
#include "distributed/placement.h"
#include "engine/parallel/parallel_executor.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kLookAgain{50};
constexpr std::chrono::seconds kTimeToEndAfterAlarm{5};

std::string host_name() {
    std::array<char, 256> name = {};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

/// Processes that a launcher has bound differ in this, and keep their own CPUs.
std::string describe_cpus(std::span<const MemoryDomain> domains) {
    std::string text;
    for (const MemoryDomain& domain : domains) {
        for (const int cpu : domain.cpus) {
            text += fmt::format(" {}", cpu);
        }
    }
    return text;
}

}  // namespace

LocalWorkers::LocalWorkers(std::unique_ptr<ControlPlane> control_plane, const Layout& layout,
                           const Settings& settings, const LoadRunner& load,
                           std::optional<Gpus> gpus)
    : control_plane_(std::move(control_plane)), layout_(layout), gpus_(std::move(gpus)) {
    for (int rank = 0; rank < control_plane_->size(); ++rank) {
        if (control_plane_->is_local(rank)) {
            members_[rank].post.rank = rank;
        }
    }
    try {
        for (auto& [rank, member] : members_) {
            member.thread =
                std::thread(&LocalWorkers::work, this, std::ref(member), settings, load);
        }
        wait_for_all(loaded_);
    } catch (const std::exception& error) {
        control_plane_->alarm().raise(error.what());
        stop();
        throw;
    }
}

LocalWorkers::~LocalWorkers() {
    stop();
}

std::vector<std::unique_ptr<Executor>> LocalWorkers::executors() {
    std::vector<std::unique_ptr<Executor>> all;
    for (int first = 0; first < layout_.ranks(); first += layout_.tp) {
        std::ranges::move(
            make_parallel_executors(*control_plane_, layout_, first, *members_.at(0).runner),
            std::back_inserter(all));
    }
    return all;
}

void LocalWorkers::wait() {
    wait_for_all(ended_);
}

RankMemory LocalWorkers::budget() const {
    RankMemory total;
    for (const auto& [rank, member] : members_) {
        const RankMemory& budget = member.runner->budget();
        total.free_at_start = budget.free_at_start;
        total.weights += budget.weights;
        total.scratch += budget.scratch;
        total.cache += budget.cache;
        total.cache_format = budget.cache_format;
    }
    return total;
}

void LocalWorkers::work(Member& member, const Settings& settings, const LoadRunner& load) {
    const auto count = [this](int& counter) {
        const std::lock_guard lock(mutex_);
        ++counter;
        changed_.notify_all();
    };

    const int rank = member.post.rank;
    try {
        check_settings(rank, settings);
        take_place(member);
        member.runner = load(member.post);
        count(loaded_);
        follow_leader(*control_plane_, rank, member.post.place.shard, *member.runner,
                      gpus_ ? gpus_->longest_wait : std::chrono::milliseconds{});
    } catch (const std::exception& error) {
        control_plane_->alarm().raise(fmt::format("rank {}: {}", rank, error.what()));
    }
    count(ended_);
}

void LocalWorkers::check_settings(int rank, const Settings& settings) {
    for (const auto& [name, value] : settings) {
        const std::vector<std::string> values = control_plane_->all_gather(rank, value);
        const auto other = std::ranges::find_if(
            values, [&](const std::string& each) { return each != values.front(); });
        if (other != values.end()) {
            control_plane_->alarm().raise(
                fmt::format("the ranks differ in {}: rank 0 has {}, and rank {} has {}", name,
                            values.front(), other - values.begin(), *other));
            control_plane_->alarm().throw_if_raised();
        }
    }
    if (control_plane_->size() != layout_.ranks()) {
        fail("{} takes {} process(es), but the launcher started {}", layout_.name(),
             layout_.ranks(), control_plane_->size());
    }
}

void LocalWorkers::take_place(Member& member) {
    Post& post = member.post;
    const std::vector<MemoryDomain> domains = find_memory_domains();
    const std::vector<std::string> hosts = control_plane_->all_gather(post.rank, host_name());
    const std::vector<std::string> cpus =
        control_plane_->all_gather(post.rank, describe_cpus(domains));

    // The copies of a shard come side by side, so that they land in one domain and share it.
    std::vector<int> rivals;
    for (int shard = 0; shard < layout_.tp; ++shard) {
        for (int rank = shard; rank < control_plane_->size(); rank += layout_.tp) {
            if (hosts[rank] == hosts[post.rank] && cpus[rank] == cpus[post.rank]) {
                rivals.push_back(rank);
            }
        }
    }
    const auto count = static_cast<int>(rivals.size());
    const auto index = static_cast<int>(std::ranges::find(rivals, post.rank) - rivals.begin());
    const Placement placement = gpus_ ? place_beside_device(domains, gpus_->node_of(post.rank))
                                      : place_rank(domains, index, count);

    std::set<std::pair<int, int>> held_shards;
    for (int other = 0; other < count; ++other) {
        held_shards.emplace(place_rank(domains, other, count).nodes.front(),
                            rivals[other] % layout_.tp);
    }
    const auto neighbours = static_cast<int>(std::ranges::count(hosts, hosts[post.rank]));

    post.nodes = placement.nodes;
    post.cores = std::max(1, std::min(available_cores() / count,
                                      available_cores(placement.cpus, "/") / placement.sharers));
    if (domains.size() > 1) {
        bind_this_thread(placement);
    }

    member.communicator = control_plane_->communicator(post.rank, post.rank - post.rank % layout_.tp);
    const auto least = [this, rank = post.rank](std::size_t bytes) {
        for (const std::string& each : control_plane_->all_gather(rank, std::to_string(bytes))) {
            bytes = std::min<std::size_t>(bytes, std::stoull(each));
        }
        return bytes;
    };
    const std::lock_guard lock(mutex_);
    post.place = {
        .shard = {layout_, post.rank % layout_.tp},
        .communicator = member.communicator.get(),
        .pool = &pools_[placement.nodes.front()],
        .neighbours = neighbours,
        .held_shards =
            control_plane_->spans_processes() ? neighbours : static_cast<int>(held_shards.size()),
        .on_host = neighbours,
        .shows_progress = post.rank == 0,
        .least = least,
    };
}

void LocalWorkers::wait_for_all(const int& counter) {
    std::unique_lock lock(mutex_);
    while (counter < std::ssize(members_) && !control_plane_->alarm().cause()) {
        changed_.wait_for(lock, kLookAgain);
    }
    control_plane_->alarm().throw_if_raised();
}

void LocalWorkers::stop() {
    try {
        if (control_plane_->is_local(0)) {
            dismiss_ranks(*control_plane_);
        }
        wait();
    } catch (const std::exception& error) {
        control_plane_->alarm().raise(error.what());
    }

    std::unique_lock lock(mutex_);
    const auto started = std::ranges::count_if(
        members_, [](const auto& entry) { return entry.second.thread.joinable(); });
    if (!changed_.wait_for(lock, kTimeToEndAfterAlarm, [&] { return ended_ == started; })) {
        // A thread that does not end can be neither joined nor left behind.
        log_error("{}", *control_plane_->alarm().cause());
        std::_Exit(EXIT_FAILURE);
    }
    lock.unlock();
    for (auto& [rank, member] : members_) {
        if (member.thread.joinable()) {
            member.thread.join();
        }
    }
}

}  // namespace halfbyte
