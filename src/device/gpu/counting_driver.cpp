#include "device/gpu/counting_driver.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/rounding.h"
#include "device/gpu/workspace.h"

namespace halfbyte::gpu {
namespace {

/// As kernels/exchange.h has them. A block takes its rows in turns, each of one round or two.
std::vector<Meeting> meetings_with(const ReduceAndNormalize& args, int blocks) {
    const int turns = divide_up(args.most_rows, blocks * std::max(args.rows_at_once, 1));
    const double row_bytes = 1.0 * sizeof(std::uint16_t) * args.norm.width / turns;
    const int groups = args.peers.count / args.group_size;
    const int group = (args.peers.rank - args.peers.first) / args.group_size;
    const int own_rows = args.first_rows[group + 1] - args.first_rows[group];

    // Every other rank gets this one's part of its group's rows, or a slice of that.
    const int slices = args.rows_at_once == 0 ? 1 : args.group_size;
    const double sent_rows = 1.0 * args.first_rows[groups] * args.group_size - own_rows;
    const Meeting parts = {args.peers.count - 1, sent_rows * row_bytes / slices, groups > 1};
    const Meeting sums = {slices - 1, (slices - 1) * own_rows * row_bytes / slices};

    std::vector<Meeting> meetings(turns, parts);
    meetings.insert(meetings.end(), args.rows_at_once == 0 ? 0 : turns, sums);
    return meetings;
}

/// Ranks that divide the indexer's rows hand each selection to all the others.
std::vector<Meeting> meetings_with(const SelectScored& args, int blocks) {
    const int peers = args.peers.count - 1;
    const int turns = peers == 0 ? 0 : divide_up(args.dealt.places, blocks);
    const double bytes = 1.0 * peers * args.dealt.places * args.selected.width * sizeof(int);
    return std::vector<Meeting>(turns, {peers, bytes / std::max(turns, 1)});
}

/// Any other kernel that is given peers counts as one meeting, with messages too short to matter.
template <class Arguments>
std::vector<Meeting> meetings_with(const Arguments& args, int /*blocks*/) {
    if constexpr (requires { args.peers.slots; }) {
        return std::vector<Meeting>(args.peers.count > 1 ? 1 : 0, {args.peers.count - 1});
    } else {
        return {};
    }
}

template <class Arguments>
std::vector<Meeting> meetings_in(const Launch& launch) {
    return meetings_with(*static_cast<const Arguments*>(launch.arguments), launch.grid.x);
}

#define HALFBYTE_MEETINGS(name, Arguments, function) &meetings_in<Arguments>,

constexpr std::array kMeetingCounters = {HALFBYTE_KERNELS(HALFBYTE_MEETINGS)};

std::vector<CountedLaunch> count_launches(std::span<const Launch> launches) {
    std::vector<CountedLaunch> counted;
    for (const Launch& launch : launches) {
        counted.push_back({launch.kernel, launch.grid, launch.threads,
                           kMeetingCounters[static_cast<std::size_t>(launch.kernel)](launch)});
    }
    return counted;
}

class CountedGraph final : public Graph {
public:
    CountedGraph(std::span<const Launch> own, std::vector<CountedLaunch>& all)
        : own_(count_launches(own)), all_(all) {}

    void launch() override { all_.insert(all_.end(), own_.begin(), own_.end()); }

private:
    std::vector<CountedLaunch> own_;
    std::vector<CountedLaunch>& all_;
};

class CountingDriver final : public Driver {
public:
    CountingDriver(DeviceInfo device, std::vector<CountedLaunch>& launches)
        : info_(std::move(device)), launches_(launches) {}

    const DeviceInfo& info() const override { return info_; }
    std::size_t free_bytes() const override { return std::numeric_limits<std::int64_t>::max(); }

    std::byte* allocate(std::size_t bytes) override {
        return std::bit_cast<std::byte*>(
            std::exchange(next_address_, next_address_ + round_up(bytes, kAlignment)));
    }

    std::byte* allocate_signals(std::size_t bytes) override { return allocate(bytes); }
    void reach(int /*ordinal*/) override {}
    void* stream() override { return this; }

    void upload(std::span<const std::byte> /*from*/, std::byte* /*to*/) override {}
    void copy(std::span<const std::byte> /*from*/, std::byte* /*to*/) override {}
    void download(const std::byte* /*from*/, std::span<std::byte> to) override {
        std::ranges::fill(to, std::byte{0});
    }

    void mark() override {}
    void wait_for_mark() override {}
    void wait() override {}

    void launch(std::span<const Launch> launches) override {
        CountedGraph(launches, launches_).launch();
    }

    std::unique_ptr<Graph> capture(std::span<const Launch> launches) override {
        return std::make_unique<CountedGraph>(launches, launches_);
    }

private:
    DeviceInfo info_;
    std::vector<CountedLaunch>& launches_;
    std::uintptr_t next_address_ = kAlignment;  // never null
};

}  // namespace

std::unique_ptr<Driver> make_counting_driver(const DeviceInfo& device,
                                             std::vector<CountedLaunch>& launches) {
    return std::make_unique<CountingDriver>(device, launches);
}

}  // namespace halfbyte::gpu
