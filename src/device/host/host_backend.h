#pragma once

#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "device/backend.h"
#include "device/host/arena.h"
#include "device/host/logit_math.h"

namespace halfbyte {

/// What the reference and CPU back ends share: ordinary memory, and the ops that are so light that
/// their plain definition is fast enough.
class HostBackend : public Backend {
public:
    DeviceMemory* allocate_bytes(std::size_t bytes) final;
    std::size_t allocated_bytes() const final { return arena_.allocated_bytes(); }
    std::size_t free_bytes() const final;

    using Backend::run;
    void run(const op::Embed& args) final;
    void run(const op::StageTokens& args) final;
    void run(const op::RecallTokens& args) final;
    void run(const op::Sum& args) final;
    void run(const op::LayerNorm& args) final;
    void run(const op::RopeAngles& args) final;
    void run(const op::Rotate& args) final;
    void run(const op::Store& args) final;
    void run(const op::Route& args) final;
    void run(const op::GatherRows& args) final;
    void run(const op::Sample& args) final;
    void run(const op::KeepSamples& args) final;
    void run(const op::Accept& args) final;
    void run(const op::ReadClock& args) final;

protected:
    /// Calls `work` once for each row, in any order and on any thread.
    virtual void for_each_row(int rows, FunctionRef<void(int)> work) = 0;

    virtual void decode_row(const Matrix* matrix, int row, std::span<float> out) const = 0;

    /// The sum of one head of the parts: a lone part itself, or else written to `room`, whose size
    /// must then be a multiple of 32.
    static std::span<const float> add_parts(std::span<const Floats> parts, int row, int head,
                                            std::span<float> room);

    virtual const LogitMath& logit_math() const = 0;

    Arena& arena() { return arena_; }
    const Matrix* keep(std::unique_ptr<Matrix> matrix);

private:
    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to, std::size_t offset) final;
    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) final;

    Arena arena_;
    std::vector<std::unique_ptr<Matrix>> matrices_;
};

}  // namespace halfbyte
