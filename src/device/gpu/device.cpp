#include "device/gpu/device.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/rounding.h"

namespace halfbyte::gpu {
namespace {

// Past either limit all are forgotten, and those that still recur are captured anew.
constexpr std::size_t kMostRememberedBytes = std::size_t{512} << 20;
constexpr std::size_t kMostMetOnce = std::size_t{1} << 16;

// Fewer are launched as quickly one by one.
constexpr int kLeastForGraph = 4;

struct QueuedHeader {
    Kernel kernel;
    Grid grid;
    std::int64_t threads;  // so wide that the arguments are aligned
};

std::size_t queued_bytes(Kernel kernel) {
    return sizeof(QueuedHeader) +
           round_up(signature_of(kernel).argument_bytes, sizeof(QueuedHeader));
}

std::vector<Launch> read_queue(const std::string& queue) {
    std::vector<Launch> launches;
    for (std::size_t place = 0; place < queue.size();) {
        QueuedHeader header = {};
        std::memcpy(&header, &queue[place], sizeof header);
        launches.push_back({header.kernel, header.grid, static_cast<int>(header.threads),
                            &queue[place + sizeof header]});
        place += queued_bytes(header.kernel);
    }
    return launches;
}

}  // namespace

std::string any_of_kernels(const KernelSet& kernels) {
    std::string names;
    for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
        if (kernels[kernel]) {
            names += fmt::format("{}{}", names.empty() ? "" : " or ", kKernels[kernel].name);
        }
    }
    return names;
}

std::byte* Device::allocate(std::size_t bytes) {
    const std::size_t padded = round_up(std::max<std::size_t>(bytes, 1), kAlignment);
    allocated_bytes_ += padded;
    if (padded > info().slab_bytes / 16) {
        return driver_->allocate(std::max<std::size_t>(bytes, 1));
    }
    if (padded > slab_.size()) {
        slab_ = {driver_->allocate(info().slab_bytes), info().slab_bytes};
    }
    return std::exchange(slab_, slab_.subspan(padded)).data();
}

void Device::reserve_workspace(std::size_t bytes) {
    workspace_ = {allocate(bytes), bytes};
    counters_ = reinterpret_cast<int*>(allocate(sizeof(int) * kCounters));
}

Mailboxes Device::mailboxes(const op::Peers& peers) const {
    ensure(peers.count == 1 || mailboxes_.blocks > 0, "an op has peers only on a direct link");
    Mailboxes some = mailboxes_;
    some.first = peers.count == 1 ? some.rank : peers.first;
    some.count = peers.count;
    return some;
}

void Device::upload(std::span<const std::byte> from, std::byte* to) {
    if (!from.empty()) {
        flush();
        driver_->upload(from, to);
    }
}

void Device::download(const std::byte* from, std::span<std::byte> to) {
    flush();
    driver_->download(from, to);
}

const std::byte* Device::constant(std::span<const std::byte> bytes) {
    std::byte* memory = allocate(bytes.size());
    driver_->upload(bytes, memory);
    return memory;
}

void Device::enqueue(Kernel kernel, Grid grid, int threads, std::span<const std::byte> arguments) {
    ensure(arguments.size() == signature_of(kernel).argument_bytes,
           "a kernel gets its own arguments");
    if (rehearsing_ || grid.x == 0 || grid.y == 0 || grid.z == 0) {
        return;
    }
    const QueuedHeader header = {kernel, grid,
                                 threads > 0 ? threads : traits_of(info().chip, kernel).threads};
    const std::size_t place = queue_.size();
    queue_.resize(place + queued_bytes(kernel));
    std::memcpy(&queue_[place], &header, sizeof header);
    std::memcpy(&queue_[place + sizeof header], arguments.data(), arguments.size());
    ++queued_launches_;
    ++counts_.enqueued;
    counts_.kernels.set(static_cast<std::size_t>(kernel));
}

void Device::flush() {
    const std::string queue = std::exchange(queue_, {});
    const int launches = std::exchange(queued_launches_, 0);
    if (Graph* graph = launches >= kLeastForGraph ? find_graph(queue) : nullptr) {
        graph->launch();
        ++counts_.graph_launches;
    } else if (launches > 0) {
        driver_->launch(read_queue(queue));
        counts_.launched_singly += launches;
    }
}

std::unique_ptr<Graph> Device::capture(FunctionRef<void()> enqueue) {
    flush();
    const std::int64_t before = counts_.enqueued;
    enqueue();
    const int launches = std::exchange(queued_launches_, 0);
    ensure(launches == counts_.enqueued - before, "nothing that is captured flushes the queue");
    return driver_->capture(read_queue(std::exchange(queue_, {})));
}

void Device::rehearse(FunctionRef<void()> step) {
    rehearsing_ = true;
    step();
    rehearsing_ = false;
}

/// Null the first time, since most steps that read prompts never come again.
Graph* Device::find_graph(const std::string& queue) {
    if (const auto known = graphs_.find(queue); known != graphs_.end()) {
        return known->second.get();
    }
    if (met_once_.size() == kMostMetOnce) {
        met_once_.clear();
    }
    if (met_once_.insert(graphs_.hash_function()(queue)).second) {
        return nullptr;
    }

    if (remembered_bytes_ > kMostRememberedBytes) {
        graphs_.clear();
        remembered_bytes_ = 0;
    }
    remembered_bytes_ += queue.size();
    return graphs_.emplace(queue, driver_->capture(read_queue(queue))).first->second.get();
}

}  // namespace halfbyte::gpu
