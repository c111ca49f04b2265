#pragma once

#include <algorithm>
#include <memory>

#include "device/backend.h"

namespace halfbyte {

/// Stands in front of a device, and leaves its memory and its weights to it. It sees fused ops as
/// their parts, unless it asks for them whole, and it replays nothing, so it sees every step's.
class ForwardingBackend : public Backend {
public:
    explicit ForwardingBackend(std::unique_ptr<Backend> device) : device_(std::move(device)) {}

    std::string describe() const override { return device_->describe(); }
    CacheFormat cache_format(CacheFormat requested) const override {
        return device_->cache_format(requested);
    }

    Encoding activation_format() const override { return device_->activation_format(); }
    Encoding input_format(const Matrix* matrix) const override {
        return device_->input_format(matrix);
    }

    const Matrix* load(const StoredMatrix& stored) override { return device_->load(stored); }
    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return device_->load_transposed(stored);
    }
    void reserve(const OpLimits& limits) override { device_->reserve(limits); }

    DeviceMemory* allocate_bytes(std::size_t bytes) override {
        return device_->allocate_bytes(bytes);
    }
    std::size_t allocated_bytes() const override { return device_->allocated_bytes(); }
    std::size_t free_bytes() const override { return device_->free_bytes(); }

    void flush() override { device_->flush(); }
    void end_step() override { device_->end_step(); }
    void wait_for_step() override { device_->wait_for_step(); }

    std::function<void()> record(std::function<void()> enqueue) override {
        return device_->record(std::move(enqueue));
    }
    bool has_graphs() const override { return device_->has_graphs(); }
    std::optional<LaunchCounts> launch_counts() const override { return device_->launch_counts(); }

protected:
    Backend& device() { return *device_; }

private:
    static Tensor<std::byte> range(DeviceMemory* memory, std::size_t offset, std::size_t bytes) {
        return {.memory = memory,
                .offset = static_cast<std::int64_t>(offset),
                .rows = static_cast<int>(bytes),
                .width = 1,
                .row_stride = 1};
    }

    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to, std::size_t offset) final {
        device_->upload(from, range(to, offset, from.size()));
    }

    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) final {
        std::ranges::copy(device_->download(range(from, offset, to.size())), to.begin());
    }

    void download_bytes_later(DeviceMemory* from, std::size_t offset,
                              std::span<std::byte> to) final {
        device_->download_later(range(from, offset, to.size()), to.data());
    }

    std::unique_ptr<Backend> device_;
};

}  // namespace halfbyte
