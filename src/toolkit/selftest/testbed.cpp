#include "toolkit/selftest/testbed.h"

#include <algorithm>
#include <utility>

#include "device/gpu/peer_communicator.h"
#include "device/trace/device_clock.h"
#include "toolkit/profile/timing.h"

namespace halfbyte {

Testbed::Testbed(std::unique_ptr<Backend> backend) : ForwardingBackend(std::move(backend)) {
    if (gpu() != nullptr) {
        barrier_ = gpu::make_lone_barrier(gpu()->device(), kRanks);
    }
}

Work Testbed::run_and_count(FunctionRef<void()> enqueue) {
    counted_.emplace();
    enqueue();
    flush();
    return *std::exchange(counted_, std::nullopt);
}

void Testbed::wait_for_peers() {
    if (gpu() != nullptr) {
        gpu()->device().launch(gpu::Kernel::peer_barrier, {}, barrier_);
    }
}

double Testbed::time(int rounds, std::function<void()> enqueue) {
    DeviceClock clock(*this);
    const std::function<double()> time_once = clock.record(std::move(enqueue));
    time_once();

    std::vector<double> seconds(rounds);
    std::ranges::generate(seconds, std::cref(time_once));
    return median(std::move(seconds));
}

void Testbed::watch(const AnyOp& call) {
    if (counted_) {
        *counted_ += work_of(call, device());
    }
    pass_on(call);
}

}  // namespace halfbyte
