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

protected:
    virtual void compute(const op::RmsNorm& args) = 0;
    virtual void compute(const op::Linear& args) = 0;
    virtual void compute(const op::HeadLinear& args) = 0;
    virtual void compute(const op::SelectKeys& args) = 0;
    virtual void compute(const op::Attend& args) = 0;
    virtual void compute(const op::FeedForward& args) = 0;
    virtual void compute(const op::Gate& args) = 0;
    virtual void compute(const op::DeltaRule& args) = 0;
    virtual void compute(const op::Pool& args) = 0;
    virtual void compute(const op::WriteStreams& args) = 0;
    virtual void compute(const op::ReadStreams& args) = 0;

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
    void execute(const AnyOp& call) final;

    void compute(const op::Embed& args);
    void compute(const op::Sum& args);
    void compute(const op::LayerNorm& args);
    void compute(const op::RopeAngles& args);
    void compute(const op::Rotate& args);
    void compute(const op::Store& args);
    void compute(const op::Route& args);
    void compute(const op::GatherRows& args);
    void compute(const op::Sample& args);
    void compute(const op::ListKeys& args);
    static void compute(const op::LocateEntries& args);
    static void compute(const op::StageTokens& args);
    static void compute(const op::RecallTokens& args);
    static void compute(const op::KeepSamples& args);
    static void compute(const op::Accept& args);
    static void compute(const op::ReadClock& args);

    /// Calls `work(row, first_column, columns)` for each part of the rows, so that all threads
    /// share even a single long one.
    void for_each_stretch(int rows, int width, FunctionRef<void(int, int, int)> work);

    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to, std::size_t offset) final;
    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) final;

    Arena arena_;
    std::vector<std::unique_ptr<Matrix>> matrices_;
};

}  // namespace halfbyte
