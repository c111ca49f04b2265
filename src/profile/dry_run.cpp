#include "profile/dry_run.h"

#include <algorithm>
#include <deque>
#include <limits>

#include "profile/random_data.h"

namespace halfbyte {

class RecordingBackend final : public WatchingBackend {
public:
    RecordingBackend(Backend& device, CacheFormat requested)
        : cache_format_(device.cache_format(requested)),
          transposed_format_(transposed_format(device)) {}

    std::vector<AnyOp> calls;

    std::string describe() const override { return "a recorder"; }
    CacheFormat cache_format(CacheFormat /*requested*/) const override { return cache_format_; }

    const Matrix* load(const StoredMatrix& stored) override {
        return &matrices_.emplace_back(stored.shape);
    }

    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return &matrices_.emplace_back(
            MatrixShape{transposed_format_, stored.shape.columns, stored.shape.rows});
    }

    void reserve(const OpLimits& /*limits*/) override {}

    DeviceMemory* allocate_bytes(std::size_t bytes) override {
        allocated_ += bytes;
        return reinterpret_cast<DeviceMemory*>(&memories_.emplace_back());
    }

    std::size_t allocated_bytes() const override { return allocated_; }
    std::size_t free_bytes() const override { return std::numeric_limits<std::int64_t>::max(); }

private:
    /// What the host has written or read, since positions decide the work. The rest is zeros.
    using Memory = std::vector<std::byte>;

    static std::byte* reach(DeviceMemory* handle, std::size_t offset, std::size_t bytes) {
        Memory& memory = *reinterpret_cast<Memory*>(handle);
        memory.resize(std::max(memory.size(), offset + bytes));
        return memory.data() + offset;
    }

    static WeightFormat transposed_format(Backend& device) {
        constexpr int kSide = 32;
        MatrixBand zeros;
        zeros.resize({WeightFormat::bf16, kSide, kSide}, kSide);
        return device.load_transposed(StoredMatrix::in_memory("zeros", zeros))->format;
    }

    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                      std::size_t offset) override {
        std::ranges::copy(from, reach(to, offset, from.size()));
    }

    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) override {
        std::copy_n(reach(from, offset, to.size()), to.size(), to.begin());
    }

    void watch(const AnyOp& call) override {
        calls.push_back(call);
        if (const auto* route = std::get_if<op::Route>(&call)) {
            upload(random_routes(route->logits.rows, route->logits.width, route->experts.width,
                                 calls.size()),
                   route->experts);
        }
    }

    CacheFormat cache_format_;
    WeightFormat transposed_format_;
    std::deque<Matrix> matrices_;
    std::deque<Memory> memories_;
    std::size_t allocated_ = 0;
};

DryRun::DryRun(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
               const SizingOptions& sizing)
    : DryRun(config, checkpoint, std::make_unique<RecordingBackend>(device, sizing.cache_format),
             sizing) {}

DryRun::DryRun(const ModelConfig& config, const Checkpoint& checkpoint,
               std::unique_ptr<RecordingBackend> recorder, const SizingOptions& sizing)
    : recorder_(*recorder), rank_(config, checkpoint, std::move(recorder), sizing) {}

const std::vector<AnyOp>& DryRun::step(const Workload& workload) {
    recorder_.calls.clear();
    rank_.run(plan_of(workload, rank_.capacity(), {}, 0));
    return recorder_.calls;
}

Work DryRun::work(const AnyOp& call) {
    return work_of(call, recorder_);
}

Work DryRun::step_work(const Workload& workload) {
    Work total;
    for (const AnyOp& call : step(workload)) {
        total += work(call);
    }
    return total;
}

}  // namespace halfbyte
