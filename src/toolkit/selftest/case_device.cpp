#include "toolkit/selftest/case_device.h"

#include <algorithm>
#include <utility>

#include "device/gpu/peer_communicator.h"
#include "device/trace/device_clock.h"
#include "toolkit/common/percentile.h"

namespace halfbyte {

CaseDevice::CaseDevice(std::unique_ptr<Backend> backend) : ForwardingBackend(std::move(backend)) {
    if (gpu() != nullptr) {
        gpu::open_lone_mailboxes(gpu()->device(), kRanks);
    }
}

Work CaseDevice::run_and_count(FunctionRef<void()> enqueue) {
    counted_.emplace();
    enqueue();
    flush();
    return *std::exchange(counted_, std::nullopt);
}

double CaseDevice::time(int rounds, std::function<void()> enqueue) {
    DeviceClock clock(*this);
    const std::function<double()> time_once = clock.record(std::move(enqueue));
    time_once();

    std::vector<double> seconds(rounds);
    std::ranges::generate(seconds, std::cref(time_once));
    return median(std::move(seconds));
}

void CaseDevice::execute(const AnyOp& call) {
    if (counted_) {
        *counted_ += work_of(call, device());
    }
    device().run(call);
}

}  // namespace halfbyte
