#include "engine/runner/dry_run.h"

#include <algorithm>
#include <deque>
#include <limits>

#include "device/trace/random_data.h"

namespace halfbyte {

namespace {

SizingOptions for_each_group(SizingOptions sizing, const Layout& layout) {
    sizing.chunk_size *= layout.attention_groups();
    sizing.max_running *= layout.attention_groups();
    return sizing;
}

std::vector<std::int32_t> last_entries_of(const op::LocateEntries& args, Backend& device) {
    std::vector<std::int32_t> values = device.download(args.batch.positions);
    const int first_key = args.batch.first_key;
    for (std::int32_t& value : values) {
        value = first_entry(first_key, args.ratio) + (value + 1 - first_key) / args.ratio - 1;
    }
    return values;
}

std::vector<std::int32_t> listed_counts_of(const op::ListKeys& args, Backend& device) {
    std::vector<std::int32_t> values = device.download(args.batch.positions);
    for (std::int32_t& value : values) {
        const int seen = value + 1 - args.batch.first_key;
        const int entries = std::min(seen / args.ratio, args.selected ? args.selected.width : seen);
        value = entries * (args.expands ? args.ratio : 1) +
                (args.window > 0 ? std::min(seen, args.window) : seen % args.ratio);
    }
    return values;
}

}  // namespace

void Recorder::forget_step() {
    calls.clear();
    traffic.clear();
    launches.clear();
}

void Recorder::note(const AnyOp& call) {
    calls.push_back(call);
    if (const auto* route = std::get_if<op::Route>(&call)) {
        upload(random_routes(route->logits.rows, route->logits.width, route->experts.width,
                             calls.size()),
               route->experts);
    } else if (const auto* locate = std::get_if<op::LocateEntries>(&call)) {
        upload(last_entries_of(*locate, *this), locate->last_entries);
    } else if (const auto* list = std::get_if<op::ListKeys>(&call)) {
        listed_counts_ = listed_counts_of(*list, *this);
    } else if (auto* attend = std::get_if<op::Attend>(&calls.back()); attend && attend->counts) {
        attend->counts = constant(listed_counts_, 1);  // as the next layer writes over the step's
    }
}

class RecordingBackend final : public Recorder {
public:
    RecordingBackend(Backend& device, CacheFormat requested, const Layout& layout)
        : group_size_(layout.attention_ranks()),
          cache_format_(device.cache_format(requested)),
          transposed_format_(transposed_format(device)) {}

    std::string describe() const override { return "a recorder"; }
    CacheFormat cache_format(CacheFormat /*requested*/) const override { return cache_format_; }

    const Matrix* load(const StoredMatrix& stored) override { return keep(stored.shape); }

    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return keep({transposed_format_, stored.shape.columns, stored.shape.rows});
    }

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        Traffic total = {calls.size()};
        for (int peer = 1; peer < std::ssize(outgoing); ++peer) {
            const auto values = [](const Floats& tensor) {
                return 1.0 * tensor.rows * tensor.width;
            };
            if (const double most = std::max(values(outgoing[peer]), values(incoming[peer]));
                most > 0) {
                total.bytes += most * sizeof(float);
                total.leaves_group = peer >= group_size_;
                ++total.peers;
            }
        }
        traffic.push_back(total);
        use();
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

    const Matrix* keep(const MatrixShape& shape) {
        allocated_ += shape.rows * shape.row_bytes();
        return &matrices_.emplace_back(shape);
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

    void execute(const AnyOp& call) override { note(call); }

    int group_size_;
    CacheFormat cache_format_;
    WeightFormat transposed_format_;
    std::deque<Matrix> matrices_;
    std::deque<Memory> memories_;
    std::size_t allocated_ = 0;
};

DryRun::DryRun(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
               const SizingOptions& sizing, const Layout& layout)
    : DryRun(config, checkpoint,
             std::make_unique<RecordingBackend>(device, sizing.cache_format, layout), sizing,
             layout) {}

DryRun::DryRun(const ModelConfig& config, const Checkpoint& checkpoint,
               std::unique_ptr<Recorder> recorder, const SizingOptions& sizing,
               const Layout& layout)
    : recorder_(*recorder),
      attention_groups_(layout.attention_groups()),
      runner_(config, checkpoint, std::move(recorder), for_each_group(sizing, layout),
              {.shard = {layout}, .communicator = &recorder_, .shows_progress = false}) {}

const std::vector<AnyOp>& DryRun::step(const Workload& workload) {
    recorder_.forget_step();
    const std::vector plans(attention_groups_, plan_of(workload, runner_.capacity(), {}, 0));
    runner_.start_together(plans);
    runner_.finish();
    return recorder_.calls;
}

const std::vector<Traffic>& DryRun::traffic() const {
    return recorder_.traffic;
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
