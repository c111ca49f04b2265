#include "engine/crew.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/log.h"
#include "base/system.h"
#include "engine/team.h"
#include "groups/placement.h"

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

Crew::Crew(std::unique_ptr<World> world, const Layout& layout, const Settings& settings,
           const LoadRank& load, std::optional<Gpus> gpus)
    : world_(std::move(world)), layout_(layout), gpus_(std::move(gpus)) {
    for (int rank = 0; rank < world_->size(); ++rank) {
        if (world_->is_local(rank)) {
            members_[rank].post.rank = rank;
        }
    }
    try {
        for (auto& [rank, member] : members_) {
            member.thread = std::thread(&Crew::work, this, std::ref(member), settings, load);
        }
        wait_for_all(loaded_);
    } catch (const std::exception& error) {
        world_->alarm().raise(error.what());
        stop();
        throw;
    }
}

Crew::~Crew() {
    stop();
}

std::vector<std::unique_ptr<Executor>> Crew::executors() {
    std::vector<std::unique_ptr<Executor>> all;
    for (int first = 0; first < layout_.ranks(); first += layout_.tp) {
        std::ranges::move(lead_team(*world_, layout_, first, *members_.at(0).model),
                          std::back_inserter(all));
    }
    return all;
}

void Crew::wait() {
    wait_for_all(ended_);
}

RankMemory Crew::budget() const {
    RankMemory total;
    for (const auto& [rank, member] : members_) {
        const RankMemory& budget = member.model->budget();
        total.free_at_start = budget.free_at_start;
        total.weights += budget.weights;
        total.scratch += budget.scratch;
        total.cache += budget.cache;
        total.cache_format = budget.cache_format;
    }
    return total;
}

void Crew::work(Member& member, const Settings& settings, const LoadRank& load) {
    const auto count = [this](int& counter) {
        const std::lock_guard lock(mutex_);
        ++counter;
        changed_.notify_all();
    };

    const int rank = member.post.rank;
    try {
        check_settings(rank, settings);
        take_place(member);
        member.model = load(member.post);
        count(loaded_);
        follow_leader(*world_, rank, member.post.place.shard, *member.model,
                      gpus_ ? gpus_->longest_wait : std::chrono::milliseconds{});
    } catch (const std::exception& error) {
        world_->alarm().raise(fmt::format("rank {}: {}", rank, error.what()));
    }
    count(ended_);
}

void Crew::check_settings(int rank, const Settings& settings) {
    for (const auto& [name, value] : settings) {
        const std::vector<std::string> values = world_->all_gather(rank, value);
        const auto other = std::ranges::find_if(
            values, [&](const std::string& each) { return each != values.front(); });
        if (other != values.end()) {
            world_->alarm().raise(
                fmt::format("the ranks differ in {}: rank 0 has {}, and rank {} has {}", name,
                            values.front(), other - values.begin(), *other));
            world_->alarm().throw_if_raised();
        }
    }
    if (world_->size() != layout_.ranks()) {
        fail("{} takes {} process(es), but the launcher started {}", layout_.name(),
             layout_.ranks(), world_->size());
    }
}

void Crew::take_place(Member& member) {
    Post& post = member.post;
    const std::vector<MemoryDomain> domains = find_memory_domains();
    const std::vector<std::string> hosts = world_->all_gather(post.rank, host_name());
    const std::vector<std::string> cpus = world_->all_gather(post.rank, describe_cpus(domains));

    // The copies of a shard come side by side, so that they land in one domain and share it.
    std::vector<int> rivals;
    for (int shard = 0; shard < layout_.tp; ++shard) {
        for (int rank = shard; rank < world_->size(); rank += layout_.tp) {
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

    member.group = world_->group(post.rank, post.rank - post.rank % layout_.tp);
    const auto least = [this, rank = post.rank](std::size_t bytes) {
        for (const std::string& each : world_->all_gather(rank, std::to_string(bytes))) {
            bytes = std::min<std::size_t>(bytes, std::stoull(each));
        }
        return bytes;
    };
    const std::lock_guard lock(mutex_);
    post.place = {
        .shard = {layout_, post.rank % layout_.tp},
        .group = member.group.get(),
        .pool = &pools_[placement.nodes.front()],
        .neighbours = neighbours,
        .held_shards =
            world_->spans_processes() ? neighbours : static_cast<int>(held_shards.size()),
        .on_host = neighbours,
        .shows_progress = post.rank == 0,
        .least = least,
    };
}

void Crew::wait_for_all(const int& counter) {
    std::unique_lock lock(mutex_);
    while (counter < std::ssize(members_) && !world_->alarm().cause()) {
        changed_.wait_for(lock, kLookAgain);
    }
    world_->alarm().throw_if_raised();
}

void Crew::stop() {
    try {
        if (world_->is_local(0)) {
            dismiss_ranks(*world_);
        }
        wait();
    } catch (const std::exception& error) {
        world_->alarm().raise(error.what());
    }

    std::unique_lock lock(mutex_);
    const auto started = std::ranges::count_if(
        members_, [](const auto& entry) { return entry.second.thread.joinable(); });
    if (!changed_.wait_for(lock, kTimeToEndAfterAlarm, [&] { return ended_ == started; })) {
        // A thread that does not end can be neither joined nor left behind.
        log_error("{}", *world_->alarm().cause());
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
