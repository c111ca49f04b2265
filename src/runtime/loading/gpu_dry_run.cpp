#include "runtime/loading/gpu_dry_run.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "device/gpu/gpu_backend.h"
#include "device/gpu/peer_communicator.h"

namespace halfbyte {
namespace {

/// Ranks that hand back whatever they are given.
class Echo final : public Communicator {
public:
    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        for (std::size_t peer = 1; peer < incoming.size(); ++peer) {
            incoming[peer].memory = outgoing[peer].memory;
            incoming[peer].offset = outgoing[peer].offset;
        }
        use();
    }
};

double bytes_in(const Floats& tensor) {
    return 1.0 * tensor.rows * tensor.width * value_room(tensor.format);
}

}  // namespace

class GpuDryRun::GpuRecorder final : public Recorder {
public:
    GpuRecorder(const AbsentGpus& gpus, const Layout& layout)
        : gpu_(gpu::make_counting_driver(gpus.device, new_launches_), gpus.activations),
          group_size_(layout.attention_ranks()),
          on_node_(gpus.on_node) {
        gpu_.choices().on_find = [this](const OpShape& shape, int rows) {
            ops.back().choices.push_back({shape, rows});
        };
        if (layout.tp > 1 && layout.tp <= on_node_) {
            links_ = gpu_.keep(gpu::make_peer_communicator(gpu_.device(), echo_, 0, layout.tp, 1));
        }
    }

    std::vector<LaunchedOp> ops;

    void forget_step() override {
        Recorder::forget_step();
        ops.clear();
    }

    std::string describe() const override { return gpu_.describe(); }
    CacheFormat cache_format(CacheFormat requested) const override {
        return gpu_.cache_format(requested);
    }

    bool has_graphs() const override { return true; }

    Encoding activation_format() const override { return gpu_.activation_format(); }
    Encoding input_format(const Matrix* matrix) const override { return gpu_.input_format(matrix); }

    const Matrix* load(const StoredMatrix& stored) override {
        return pretend_loaded(stored.name, stored.shape);
    }

    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return pretend_loaded(stored.name,
                              {WeightFormat::bf16, stored.shape.columns, stored.shape.rows});
    }

    void reserve(const OpLimits& limits) override { gpu_.reserve(limits); }
    DeviceMemory* allocate_bytes(std::size_t bytes) override { return gpu_.allocate_bytes(bytes); }
    std::size_t allocated_bytes() const override { return gpu_.allocated_bytes() + weight_bytes_; }
    std::size_t free_bytes() const override { return gpu_.free_bytes(); }

    bool is_direct(std::size_t bytes) const override { return links_->is_direct(bytes); }

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        Traffic total = {calls.size()};
        for (int peer = 1; peer < std::ssize(outgoing); ++peer) {
            if (const double most = std::max(bytes_in(outgoing[peer]), bytes_in(incoming[peer]));
                most > 0) {
                total.bytes += most;
                total.leaves_group = peer >= group_size_;
                total.remote_peers += peer >= on_node_ ? 1 : 0;
                ++total.peers;
            }
        }
        traffic.push_back(total);

        links_->exchange(outgoing, incoming, [&] {
            note_launches();
            use();
        });
        note_launches();
    }

private:
    /// Packs one tile of zeros for each kind of matrix, which settles how it would be multiplied.
    const Matrix* pretend_loaded(const std::string& name, MatrixShape shape) {
        const Matrix*& tile = tiles_[{shape.format, shape.columns, shape.scale_columns}];
        if (tile == nullptr) {
            MatrixBand zeros;
            zeros.resize(shape, gpu::kTile);
            tile = gpu_.load(StoredMatrix::in_memory(name, std::move(zeros)));
        }
        gpu::PackedWeight& matrix = matrices_.emplace_back(gpu::packed(tile));
        matrix.rows = shape.rows;
        matrix.weight.rows = shape.rows;

        shape.format = std::max(shape.format, WeightFormat::bf16);  // no wider, on a GPU
        weight_bytes_ += shape.rows * shape.row_bytes();
        return &matrix;
    }

    /// What the host has written or read, since positions decide the work. The rest is zeros.
    std::byte* host_copy(DeviceMemory* memory, std::size_t offset, std::size_t bytes) {
        std::vector<std::byte>& copy = host_copies_[memory];
        copy.resize(std::max(copy.size(), offset + bytes));
        return copy.data() + offset;
    }

    void upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                      std::size_t offset) override {
        std::ranges::copy(from, host_copy(to, offset, from.size()));
    }

    void download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) override {
        std::copy_n(host_copy(from, offset, to.size()), to.size(), to.begin());
    }

    void execute(const AnyOp& call) override {
        ops.emplace_back();
        note_part(call);
        gpu_.run(call);
        note_launches();
    }

    void execute_fused(const FusedOp& call) override {
        ops.emplace_back();
        for_each_part(call, [this](const AnyOp& part) { note_part(part); });
        gpu_.run(call);
        note_launches();
    }

    void note_part(const AnyOp& part) {
        ops.back().parts.push_back(part);
        note(part);
        launches.push_back(0);
    }

    void note_launches() {
        gpu_.flush();
        for (gpu::CountedLaunch& launch : std::exchange(new_launches_, {})) {
            for (const gpu::Meeting& meeting : launch.meetings) {
                traffic.push_back(
                    {calls.size() - 1, meeting.bytes, meeting.peers, meeting.leaves_group});
            }
            ++launches.back();
            ops.back().launches.push_back(std::move(launch));
        }
    }

    std::vector<gpu::CountedLaunch> new_launches_;
    Echo echo_;
    GpuBackend gpu_;
    Communicator* links_ = &echo_;  // which, like RCCL and NCCL, launches no kernel of ours
    int group_size_;
    int on_node_;

    std::map<std::tuple<WeightFormat, int, int>, const Matrix*> tiles_;
    std::deque<gpu::PackedWeight> matrices_;
    std::size_t weight_bytes_ = 0;
    std::map<DeviceMemory*, std::vector<std::byte>> host_copies_;
};

GpuDryRun::GpuDryRun(const ModelConfig& config, const Checkpoint& checkpoint,
                     const AbsentGpus& gpus, const SizingOptions& sizing, const Layout& layout)
    : DryRun(config, checkpoint, std::make_unique<GpuRecorder>(gpus, layout), sizing, layout) {}

const std::vector<LaunchedOp>& GpuDryRun::launched() const {
    return static_cast<const GpuRecorder&>(recorder()).ops;
}

}  // namespace halfbyte
