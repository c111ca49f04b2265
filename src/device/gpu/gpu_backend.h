#pragma once

#include <memory>
#include <vector>

#include "device/backend.h"
#include "device/gpu/multiplier.h"

namespace halfbyte {

/// Every op as launches of the kernels, on a real chip or an emulated one.
class GpuBackend final : public Backend {
public:
    /// `activations` are those of MXFP4 weights. `wide` is FP8 where the chip multiplies that by
    /// FP4, and else BF16.
    explicit GpuBackend(std::unique_ptr<gpu::Driver> driver,
                        ActivationFormat activations = ActivationFormat::wide);

    gpu::Device& device() { return device_; }
    gpu::Multiplier& multiplier() { return multiplier_; }
    ActivationFormat activations() const { return activations_; }

    /// Keeps a communicator for as long as the device that it uses.
    Communicator* keep(std::unique_ptr<Communicator> communicator);

    std::string describe() const override;
    std::string tuning_key() const override;
    std::vector<std::string> variants(const OpShape& shape, int rows) const override;

    Encoding activation_format() const override { return Encoding::bf16; }
    Encoding input_format(const Matrix* matrix) const override {
        return multiplier_.input_encoding(matrix);
    }

    const Matrix* load(const StoredMatrix& stored) override;
    const Matrix* load_transposed(const StoredMatrix& stored) override;
    void reserve(const OpLimits& limits) override;

    DeviceMemory* allocate_bytes(std::size_t bytes) override;
    std::size_t allocated_bytes() const override { return device_.allocated_bytes(); }
    std::size_t free_bytes() const override { return device_.driver().free_bytes(); }

    void flush() override { device_.flush(); }
    void end_step() override;
    void wait_for_step() override { device_.driver().wait_for_mark(); }

    std::function<void()> record(std::function<void()> enqueue) override;
    bool has_graphs() const override { return true; }
    void replay(std::string_view key, FunctionRef<void()> enqueue) override;
    std::optional<LaunchCounts> launch_counts() const override;

private:
    void execute(const AnyOp& call) override;
    void execute_fused(const FusedOp& call) override;

    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                      std::size_t offset) override;
    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) override;
    void download_bytes_later(DeviceMemory* from, std::size_t offset,
                              std::span<std::byte> to) override;

    gpu::Device device_;
    ActivationFormat activations_;
    gpu::Multiplier multiplier_;
    std::vector<std::unique_ptr<Matrix>> matrices_;
    std::unique_ptr<Communicator> communicator_;
    int choices_version_ = 0;  // that the device's graphs were made with
};

}  // namespace halfbyte
