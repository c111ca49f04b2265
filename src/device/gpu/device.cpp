#include "device/gpu/device.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/rounding.h"

namespace halfbyte::gpu {
namespace {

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
    forget_graphs();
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
    ensure(!recording_, "nothing that is replayed uploads");
    if (!from.empty()) {
        flush();
        driver_->upload(from, to);
        ++counts_.uploads;
        counts_.uploaded_bytes += from.size();
    }
}

void Device::download(const std::byte* from, std::span<std::byte> to) {
    ensure(!recording_, "nothing that is replayed downloads");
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
    if (queued_launches_ == 0) {
        return;
    }
    if (recording_) {
        recording_->launches += queued_launches_;
        play(recording_->pieces.emplace_back(capture_queue()));
    } else {
        counts_.launched_singly += std::exchange(queued_launches_, 0);
        driver_->launch(read_queue(std::exchange(queue_, {})));
    }
}

void Device::call_in_turn(const std::function<void()>& call) {
    flush();
    call();
    if (recording_) {
        recording_->pieces.emplace_back(call);
    }
}

void Device::replay(std::string_view key, FunctionRef<void()> enqueue) {
    if (key.empty() || rehearsing_) {
        enqueue();
        return;
    }
    ensure(!recording_, "nothing that is replayed replays");
    flush();
    if (const Recording* known = graphs_.find(key)) {
        counts_.enqueued += known->launches;
        for (const Recording::Piece& piece : known->pieces) {
            play(piece);
        }
        return;
    }

    recording_.emplace();
    try {
        enqueue();
        flush();
    } catch (...) {
        recording_.reset();
        throw;
    }
    graphs_.add(key, *std::exchange(recording_, std::nullopt));
    ++counts_.recordings;
}

void Device::play(const Recording::Piece& piece) {
    if (const auto* graph = std::get_if<std::unique_ptr<Graph>>(&piece)) {
        (*graph)->launch();
        ++counts_.graph_launches;
    } else {
        std::get<std::function<void()>>(piece)();
    }
}

std::unique_ptr<Graph> Device::capture(FunctionRef<void()> enqueue) {
    flush();
    const std::int64_t before = counts_.enqueued;
    enqueue();
    ensure(queued_launches_ == counts_.enqueued - before,
           "nothing that is captured flushes the queue");
    return capture_queue();
}

std::unique_ptr<Graph> Device::capture_queue() {
    queued_launches_ = 0;
    return driver_->capture(read_queue(std::exchange(queue_, {})));
}

void Device::rehearse(FunctionRef<void()> step) {
    rehearsing_ = true;
    step();
    rehearsing_ = false;
}

}  // namespace halfbyte::gpu
