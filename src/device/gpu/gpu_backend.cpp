#include "device/gpu/gpu_backend.h"

#include <algorithm>
#include <utility>

#include "device/gpu/launches.h"
#include "device/gpu/launching.h"
#include "device/host/transpose.h"

namespace halfbyte {
namespace {

const char* name_of(ActivationFormat format) {
    constexpr std::array kNames = {"", "BF16", "FP8", "FP4"};
    return kNames.at(static_cast<std::size_t>(format));
}

ActivationFormat choose_activations(ActivationFormat asked, gpu::Chip chip) {
    if (asked == ActivationFormat::wide) {
        return has_fp4_instruction(chip) ? ActivationFormat::fp8 : ActivationFormat::bf16;
    }
    if (asked == ActivationFormat::fp8 && !has_fp4_instruction(chip)) {
        fail("--activation-dtype fp8 needs the FP4 matrix instruction of gfx950, which {} lacks",
             name_of(chip));
    }
    return asked;
}

template <class Op>
void launch_op(const Op& args, gpu::Device& device, gpu::Multiplier& multiplier) {
    if constexpr (requires { multiplier.run(args); }) {
        multiplier.run(args);
    } else {
        gpu::launch(device, args);
    }
}

}  // namespace

GpuBackend::GpuBackend(std::unique_ptr<gpu::Driver> driver, ActivationFormat activations)
    : device_(std::move(driver)),
      activations_(choose_activations(activations, device_.info().chip)),
      multiplier_(device_, activations_, choices()) {}

Communicator* GpuBackend::keep(std::unique_ptr<Communicator> communicator) {
    communicator_ = std::move(communicator);
    return communicator_.get();
}

std::string GpuBackend::describe() const {
    return fmt::format("{}, {} kernels; MXFP4 by {} activations; F16 and F32 weights held in BF16",
                       device_.info().name, name_of(device_.info().chip), name_of(activations_));
}

std::string GpuBackend::tuning_key() const {
    return fmt::format("{}, {}, {} activations", device_.info().name, name_of(device_.info().chip),
                       name_of(activations_));
}

std::vector<std::string> GpuBackend::variants(const OpShape& shape, int /*rows*/) const {
    std::vector<std::string> names = {"default"};
    for (const gpu::Tile& tile : multiplier_.tiles_for(shape)) {
        names.push_back(gpu::name_of(tile));
    }
    return names;
}

const Matrix* GpuBackend::load(const StoredMatrix& stored) {
    return matrices_.emplace_back(std::make_unique<gpu::PackedWeight>(stored, device_)).get();
}

const Matrix* GpuBackend::load_transposed(const StoredMatrix& stored) {
    return load(transpose(stored, WeightFormat::bf16));
}

void GpuBackend::reserve(const OpLimits& limits) {
    gpu::check_limit("values in a cached key", limits.head_width, gpu::kMostCachedWidth);
    device_.context_length = limits.context_length;
    device_.reserve_workspace(
        std::max(device_.info().workspace_bytes, 2 * sizeof(float) * limits.context_length));
}

DeviceMemory* GpuBackend::allocate_bytes(std::size_t bytes) {
    return reinterpret_cast<DeviceMemory*>(device_.allocate(bytes));
}

void GpuBackend::upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                              std::size_t offset) {
    device_.upload(from, reinterpret_cast<std::byte*>(to) + offset);
}

void GpuBackend::download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) {
    download_bytes_later(from, offset, to);
    device_.driver().wait();
}

void GpuBackend::download_bytes_later(DeviceMemory* from, std::size_t offset,
                                      std::span<std::byte> to) {
    device_.download(reinterpret_cast<std::byte*>(from) + offset, to);
}

void GpuBackend::end_step() {
    device_.flush();
    device_.driver().mark();
}

std::function<void()> GpuBackend::record(std::function<void()> enqueue) {
    return [this, graph = std::shared_ptr(device_.capture(enqueue))] {
        device_.flush();
        graph->launch();
    };
}

void GpuBackend::replay(std::string_view key, FunctionRef<void()> enqueue) {
    if (std::exchange(choices_version_, choices().version()) != choices().version()) {
        device_.forget_graphs();
    }
    device_.replay(key, enqueue);
}

std::optional<LaunchCounts> GpuBackend::launch_counts() const {
    return LaunchCounts{device_.counts().enqueued, device_.counts().graph_launches};
}

void GpuBackend::execute(const AnyOp& call) {
    std::visit([this](const auto& args) { launch_op(args, device_, multiplier_); }, call);
}

void GpuBackend::execute_fused(const FusedOp& call) {
    std::visit([this](const auto& args) { launch_op(args, device_, multiplier_); }, call);
}

}  // namespace halfbyte
