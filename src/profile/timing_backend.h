#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "profile/work.h"

namespace halfbyte {

struct TimedCall {
    std::string name;
    int rows = 0;
    Work work;
    double seconds = 0;
};

/// Passes everything on to a device, and reads that device's clock before and after each op.
class TimingBackend final : public WatchingBackend {
public:
    explicit TimingBackend(std::unique_ptr<Backend> device) : device_(std::move(device)) {}

    struct Taken {
        std::vector<TimedCall> calls;
        double own_seconds = 0;  // spent on naming and counting them
    };

    /// The ops since the last time.
    Taken take_calls();

    /// Stores random vectors in the first slots of every cache that an op has stored to.
    void fill_caches(int pages, int page_size);

    std::string describe() const override { return device_->describe(); }
    CacheFormat cache_format(CacheFormat requested) const override {
        return device_->cache_format(requested);
    }

    const Matrix* load(const StoredMatrix& stored) override;
    const Matrix* load_transposed(const StoredMatrix& stored) override;
    void reserve(const OpLimits& limits) override { device_->reserve(limits); }

    DeviceMemory* allocate_bytes(std::size_t bytes) override {
        return device_->allocate_bytes(bytes);
    }
    std::size_t allocated_bytes() const override { return device_->allocated_bytes(); }
    std::size_t free_bytes() const override { return device_->free_bytes(); }

private:
    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                      std::size_t offset) override;
    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) override;
    void watch(const AnyOp& call) override;

    Tensor<double> clock_for(std::size_t call);

    std::unique_ptr<Backend> device_;
    std::map<const Matrix*, std::string> modules_;
    std::map<DeviceMemory*, Cache> caches_;
    std::vector<Tensor<double>> clocks_;  // two readings for each call
    Taken taken_;
};

}  // namespace halfbyte
