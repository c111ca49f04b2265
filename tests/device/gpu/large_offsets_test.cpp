// Offsets that do not fit in 32 bits. The emulator's memory is the host's, so these tests place
// data where they like, and only what they touch is resident. A kernel that cuts an offset short
// gives a wrong result, or crashes.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "device/host/host_view.h"
#include "device/reference/reference_backend.h"
#include "device/trace/forwarding_backend.h"

namespace halfbyte {
namespace {

/// Where an array would start if `data` lay so many bytes into it.
template <class Pointer>
Pointer start_before(Pointer data, std::size_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the result lies outside every object.
    return reinterpret_cast<Pointer>(reinterpret_cast<std::uintptr_t>(data) - bytes);
}

/// Changes one op's arguments into equal ones with huge offsets.
class FarArguments {
public:
    explicit FarArguments(Backend& gpu) : gpu_(gpu) {}

    void change(op::StageTokens& args) { move_pages(args.batch, args.history); }
    void change(op::RecallTokens& args) { move_pages(args.batch, args.history); }
    void change(op::Embed& args) { spread(args.output); }
    void change(op::Sum& args) { spread(args.parts, args.output); }
    void change(op::LayerNorm& args) { spread(args.values); }
    void change(op::Linear& args) { spread(args.input, args.converted.room, args.output); }
    void change(op::HeadLinear& args) { spread(args.input, args.output); }
    void change(op::RopeAngles& args) { spread(args.output); }
    void change(op::Rotate& args) { spread(args.input, args.angles, args.output); }
    void change(op::Route& args) { spread(args.logits, args.experts, args.weights, args.table); }
    void change(op::GatherRows& args) { spread(args.input, args.output); }
    void change(op::KeepSamples& args) { spread(args.last_sampled); }
    void change(op::Accept& args) { spread(args.tokens, args.next_positions); }
    void change(op::Gate& args) { spread(args.input, args.gates, args.output); }
    void change(op::LocateEntries& args) { spread(args.last_entries, args.read_only, args.starts); }
    void change(op::ListKeys& args) { spread(args.selected, args.counts, args.slots); }
    void change(op::WriteStreams& args) { spread(args.update, args.mixing, args.streams); }
    void change(op::ReadStreams& args) { spread(args.streams, args.mixing, args.output); }
    void change(op::ReadClock& args) { spread(args.output); }

    void change(op::RmsNorm& args) {
        spread(args.input, args.addends, args.output, args.converted.room);
    }

    void change(op::DeltaRule& args) {
        spread(args.queries.input, args.keys.input, args.values.input, args.strengths, args.decays,
               args.matrices, args.recent, args.output);
    }

    void change(op::Pool& args) {
        move_pages(args.batch, args.values, args.gates);
        spread(args.output);
    }

    void change(op::Store& args) {
        move_pages(args.batch, args.cache);
        spread(args.values);
    }

    void change(op::SelectKeys& args) {
        move_pages(args.batch, args.keys);
        spread(args.queries, args.head_weights, args.selected);
        copies_back_.insert(copies_back_.begin(),
                            [selected = args.selected] { add_to_slots(selected, -kFarSlot); });
    }

    void change(op::Attend& args) {
        move_pages(args.batch, args.keys, args.values);
        if (args.selected) {
            args.selected = gpu_.constant(gpu_.download(args.selected), args.selected.width);
            add_to_slots(args.selected, kFarSlot);
        }
        spread(args.queries, args.selected, args.output);
    }

    void change(op::FeedForward& args) {
        args.feeds_norm = false;  // these tensors are gone by then
        spread(args.input, args.converted.room, args.chosen, args.weights, args.output,
               args.shared_gate);
    }

    void change(op::Sample& args) {
        if (args.history) {
            move_pages(args.batch, args.history);
        }
        spread(args.logits);
    }

    /// In the order of `spread`, so an output that is also an input keeps its results.
    void copy_back() const {
        for (const auto& copy : copies_back_) {
            copy();
        }
    }

private:
    static constexpr std::int64_t kFarValue = std::int64_t{1} << 32;
    static constexpr int kFarSlot = CaseInputs::kPageSize << 29;

    /// What a short selection has left unwritten stays zero.
    static void add_to_slots(const Ints& selected, int amount) {
        for (int row = 0; row < selected.rows; ++row) {
            for (std::int32_t& slot : at(selected, row)) {
                slot = slot + amount < 0 ? slot : slot + amount;
            }
        }
    }

    template <class... Tensors>
    void spread(Tensors&... tensors) {
        (spread_rows(tensors), ...);
    }

    /// The first row starts 2^32 values in, and the last 2^32 after that.
    template <class Value>
    void spread_rows(Tensor<Value>& tensor) {
        if (!tensor) {
            return;
        }
        const Tensor<Value> near = tensor;
        tensor.offset = kFarValue;
        tensor.row_stride = (kFarValue / std::max(tensor.rows - 1, 1) / 1024 + 1) * 1024;
        tensor.memory = map(sizeof(Value) * (tensor.offset + tensor.rows * tensor.row_stride));
        copy_rows(near, tensor);
        copies_back_.emplace_back([far = tensor, near] { copy_rows(far, near); });
    }

    void spread_rows(std::span<const Floats>& parts) {
        parts_.assign(parts.begin(), parts.end());
        for (Floats& part : parts_) {
            spread_rows(part);
        }
        parts = parts_;
    }

    template <class Value>
    static void copy_rows(const Tensor<Value>& from, const Tensor<Value>& to) {
        const std::size_t room = from.format == Encoding::f32 ? sizeof(Value) : 2;
        const auto start = [&](const Tensor<Value>& tensor, int row, int head) {
            return reinterpret_cast<std::byte*>(tensor.memory) +
                   room * (tensor.offset + row * tensor.row_stride + head * tensor.head_stride);
        };
        for (int row = 0; row < from.rows; ++row) {
            for (int head = 0; head < from.heads; ++head) {
                std::copy_n(start(from, row, head), room * from.width, start(to, row, head));
            }
        }
    }

    DeviceMemory* map(std::size_t bytes) {
        void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        ensure(memory != MAP_FAILED, "there are enough addresses");
        mappings_.emplace_back(memory, [bytes](void* first) { munmap(first, bytes); });
        return static_cast<DeviceMemory*>(memory);
    }

    /// Renumbers the pages, so that what is kept for each slot lies at the end of a huge pool.
    template <class... Pools>
    void move_pages(Batch& batch, Pools&... pools) {
        std::vector<std::int32_t> pages = gpu_.download(batch.page_tables);
        for (std::int32_t& page : pages) {
            page += kFarSlot / batch.page_size;
        }
        batch.page_tables = gpu_.constant(pages, 1);
        (move_slots(pools), ...);
    }

    static void move_slots(Ints& history) { history.offset -= kFarSlot; }

    static void move_slots(Cache& cache) {
        cache.memory = start_before(cache.memory, kFarSlot * cache.shape.token_bytes());
    }

    void move_slots(std::span<const Cache>& caches) {
        caches_.assign(caches.begin(), caches.end());
        for (Cache& cache : caches_) {
            move_slots(cache);
        }
        caches = caches_;
    }

    Backend& gpu_;
    std::vector<std::shared_ptr<void>> mappings_;
    std::vector<std::function<void()>> copies_back_;
    std::vector<Floats> parts_;
    std::vector<Cache> caches_;
};

class FarBackend final : public ForwardingBackend {
public:
    using ForwardingBackend::ForwardingBackend;

private:
    void execute(const AnyOp& call) override {
        FarArguments far(device());
        AnyOp changed = call;
        std::visit([&](auto& args) { far.change(args); }, changed);
        device().run(changed);
        device().flush();
        far.copy_back();
    }
};

class GpuOffsets : public testing::TestWithParam<gpu::Chip> {};

TEST_P(GpuOffsets, OfRowsAndCachedTokensHaveSixtyFourBits) {
    auto gpu = std::make_unique<GpuBackend>(gpu::make_emulated_driver(GetParam()));
    const ActivationFormat activations = gpu->activations();
    FarBackend backend(std::move(gpu));
    backend.reserve(kCaseLimits);

    for (const OpCase& op_case : op_cases()) {
        if (!op_case.large) {
            const auto reference = make_reference_backend(activations);
            EXPECT_LE(relative_error(op_case.prepare(backend)(0, op_case.rows),
                                     op_case.prepare(*reference)(0, op_case.rows)),
                      std::max(op_case.tolerance, op_case.narrowed_tolerance))
                << op_case.name;
        }
    }
}

// A product would take hours over such a matrix. It finds a tile by the same functions as `Embed`.
TEST_P(GpuOffsets, OfWeightsAndTheirScalesHaveSixtyFourBits) {
    using enum WeightFormat;
    constexpr int kColumns = 256;  // which no layout pads
    constexpr int kFarRow = 1 << 30;
    GpuBackend backend(gpu::make_emulated_driver(GetParam()));
    const auto embed = [&](const Matrix* table, TokenId first_token) {
        const Floats output = backend.allocate<float>(3, kColumns);
        backend.run(
            op::Embed{table, backend.constant<TokenId>({0, 17, 31}, 1), output, first_token});
        return backend.download(output);
    };

    for (const WeightFormat format : {bf16, mxfp4, nvfp4, int8, int4}) {
        const StoredMatrix stored = CaseInputs(backend).stored(format, 32, kColumns);
        const Matrix* near = backend.load(stored);

        gpu::PackedWeight far = gpu::packed(near);
        gpu::Weight& weight = far.weight;
        weight.rows += kFarRow;
        weight.values = start_before(weight.values, kFarRow * value_bytes(format, kColumns));
        weight.scales = start_before(weight.scales, kFarRow * stored.shape.scale_bytes_per_row());
        EXPECT_EQ(embed(&far, -kFarRow), embed(near, 0)) << name_of(format);
    }
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuOffsets, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte
