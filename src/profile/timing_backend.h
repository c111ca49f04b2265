#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/forwarding_backend.h"
#include "profile/work.h"

namespace halfbyte {

struct TimedCall {
    std::string name;
    int rows = 0;
    Work work;
    double seconds = 0;
};

/// Reads a device's clock before and after each op.
class TimingBackend final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;

    struct Taken {
        std::vector<TimedCall> calls;
        double own_seconds = 0;  // spent on naming and counting them
    };

    /// The ops since the last time.
    Taken take_calls();

    /// Stores random vectors in the first slots of every cache that an op has stored to.
    void fill_caches(int pages, int page_size);

    const Matrix* load(const StoredMatrix& stored) override;
    const Matrix* load_transposed(const StoredMatrix& stored) override;

private:
    void watch(const AnyOp& call) override;

    Tensor<double> clock_for(std::size_t call);

    std::map<const Matrix*, std::string> modules_;
    std::map<DeviceMemory*, Cache> caches_;
    std::vector<Tensor<double>> clocks_;  // two readings for each call
    Taken taken_;
};

}  // namespace halfbyte
