#pragma once

#include <map>
#include <string>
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

/// Reads a device's clock before and after each op. It waits for nothing until the calls are taken,
/// so on a GPU a step that recurs is timed inside its graphs.
class TimingBackend final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;

    struct Taken {
        std::vector<OpProfile> calls;
        double own_seconds = 0;  // spent on naming and counting them
    };

    /// The ops since the last time.
    Taken take_calls();

    /// Runs one step with no clock between its ops, and returns the device's time for all of it.
    double time_whole(FunctionRef<void()> run_step);

    /// Stores random vectors in the first slots of every cache that an op has stored to.
    void fill_caches(int pages, int page_size);

    const Matrix* load(const StoredMatrix& stored) override;
    const Matrix* load_transposed(const StoredMatrix& stored) override;
    void end_step() override;

private:
    void execute(const AnyOp& call) override;

    /// With copies of the tensors that its work depends on, since later ops write over them.
    AnyOp preserved(AnyOp call);
    Ints copy_of(const Ints& tensor);

    std::map<const Matrix*, std::string> modules_;
    std::map<DeviceMemory*, Cache> caches_;

    // These last from step to step, so that the same step has the same launches.
    std::vector<Tensor<double>> clocks_;  // two readings for each call
    std::vector<Ints> copies_;
    DeviceClock step_clock_{device()};

    Taken taken_;
    std::vector<AnyOp> preserved_;
    std::size_t copies_used_ = 0;

    enum class Timed { each_op, step_to_come, step_under_way };
    Timed timed_ = Timed::each_op;
};

}  // namespace halfbyte
