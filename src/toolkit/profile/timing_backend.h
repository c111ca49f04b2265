#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "device/trace/device_clock.h"
#include "device/trace/forwarding_backend.h"
#include "device/trace/work.h"

namespace halfbyte {

/// A call of an op, or all the calls of one step that have the same name and rows.
struct OpProfile {
    std::string name;
    int rows = 0;
    int calls = 0;
    Work work;
    double seconds = 0;
    double least_seconds = 0;  // the roofline, from the limits measured beside it
    int launches = 0;          // of kernels, on a GPU

    void add(const OpProfile& other) {
        calls += other.calls;
        work += other.work;
        seconds += other.seconds;
        least_seconds += other.least_seconds;
        launches += other.launches;
    }
};

/// Reads a device's clock before and after each op. On a GPU a fused op is timed whole, and a step
/// is made a graph with all those readings, so that the host's delays do not reach them.
class TimingBackend final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;

    struct Taken {
        std::vector<OpProfile> calls;
        double own_seconds = 0;  // spent on naming and counting them
    };

    /// The ops since the last time.
    Taken take_calls();

    /// Runs one step as a server does, with no clock between its ops, and returns the device's time
    /// for all of it.
    double time_whole(FunctionRef<void()> run_step);

    /// Stores random vectors in all the slots of every cache that an op has stored to.
    void fill_caches();

    DeviceMemory* allocate_bytes(std::size_t bytes) override;
    const Matrix* load(const StoredMatrix& stored) override;
    const Matrix* load_transposed(const StoredMatrix& stored) override;
    void replay(std::string_view key, FunctionRef<void()> enqueue) override;

private:
    void execute(const AnyOp& call) override;
    void execute_fused(const FusedOp& call) override;

    template <class Call>
    void time_call(const Call& call);

    /// With copies of the tensors that its work depends on, since later ops write over them.
    AnyOp preserved(AnyOp call);
    Ints copy_of(const Ints& tensor);

    std::map<const Matrix*, std::string> modules_;
    std::map<DeviceMemory*, CacheShape> caches_;
    std::map<DeviceMemory*, std::size_t> allocations_;

    // These last from step to step, since a device never frees memory.
    std::vector<Tensor<double>> clocks_;  // two readings for each call
    std::vector<Ints> copies_;
    DeviceClock step_clock_{device()};

    Taken taken_;
    std::vector<std::pair<std::size_t, AnyOp>> preserved_;  // each plain op, by its call
    std::size_t copies_used_ = 0;
    bool times_each_op_ = true;
};

}  // namespace halfbyte
