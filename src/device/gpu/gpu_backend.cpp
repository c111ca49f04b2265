#include "device/gpu/gpu_backend.h"

#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launching.h"
#include "device/host/transpose.h"

namespace halfbyte {
namespace {

using gpu::Kernel;
using gpu::kThreads;

constexpr int kBlocksForEachUnit = 4;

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

gpu::Grid thread_for_each(int items) {
    return {divide_up(items, kThreads)};
}

gpu::Parts parts_of(std::span<const Floats> tensors) {
    gpu::Parts parts;
    for (const Floats& tensor : tensors) {
        ensure(tensor.row_stride == tensors.front().row_stride &&
                   tensor.head_stride == tensors.front().head_stride,
               "the parts of a sum are laid out alike");
        parts.row_stride = tensor.row_stride;
        parts.head_stride = tensor.head_stride;
        parts.data.at(parts.count++) = gpu::address_of(tensor);
    }
    return parts;
}

Kernel scoring_kernel(const gpu::IndexKeys& args, gpu::Chip chip) {
    using enum gpu::Kernel;
    if (chip != gpu::Chip::sm_90) {
        return score_keys;
    }
    if (args.queries.heads <= 32) {
        return args.keys.fp8 ? score_keys_fp8_32 : score_keys_bf16_32;
    }
    return args.keys.fp8 ? score_keys_fp8_64 : score_keys_bf16_64;
}

}  // namespace

GpuBackend::GpuBackend(std::unique_ptr<gpu::Driver> driver, ActivationFormat activations)
    : device_(std::move(driver)),
      activations_(choose_activations(activations, device_.info().chip)),
      multiplier_(device_, activations_) {}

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

std::vector<std::string> GpuBackend::variants(const OpShape& /*shape*/, int /*rows*/) const {
    return gpu::tiling_names(device_.info());
}

const Matrix* GpuBackend::load(const StoredMatrix& stored) {
    return matrices_.emplace_back(std::make_unique<gpu::PackedWeight>(stored, device_)).get();
}

const Matrix* GpuBackend::load_transposed(const StoredMatrix& stored) {
    return load(transpose(stored, WeightFormat::bf16));
}

void GpuBackend::reserve(const OpLimits& limits) {
    gpu::check_limit("values in a cached key", limits.head_width, gpu::kMostCachedWidth);
    limits_ = limits;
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

std::optional<LaunchCounts> GpuBackend::launch_counts() const {
    return LaunchCounts{device_.counts().enqueued, device_.counts().graph_launches};
}

int GpuBackend::blocks_to_fill(int others, int most) const {
    const int wanted = kBlocksForEachUnit * device_.info().compute_units / std::max(others, 1);
    return std::max(1, std::min(wanted, most));
}

void GpuBackend::run(const op::StageTokens& args) {
    device_.launch(Kernel::stage_tokens, thread_for_each(args.batch.rows()),
                   gpu::with_steady_batch(args));
}

void GpuBackend::run(const op::RecallTokens& args) {
    device_.launch(Kernel::recall_tokens, thread_for_each(args.batch.rows()),
                   gpu::with_steady_batch(args));
}

void GpuBackend::run(const op::KeepSamples& args) {
    device_.launch(Kernel::keep_samples, thread_for_each(args.picks.rows), args);
}

void GpuBackend::run(const op::Accept& args) {
    device_.launch(Kernel::accept, thread_for_each(args.chains.rows), gpu::with_steady_batch(args));
}

void GpuBackend::run(const op::ReadClock& args) {
    device_.launch(Kernel::read_clock, {}, args);
}

void GpuBackend::run(const op::Embed& args) {
    const gpu::PackedWeight& table = gpu::packed(args.table);
    device_.launch(Kernel::embed, {args.tokens.rows},
                   gpu::EmbedRows{table.weight, table.reader, args.tokens,
                                  gpu::in_pieces(args.output), args.first_token, args.scale});
}

void GpuBackend::run(const op::Sum& args) {
    device_.launch(Kernel::sum, {args.output.rows, divide_up(args.output.width, kThreads)},
                   gpu::SumParts{parts_of(args.parts), args.output});
}

void GpuBackend::run(const op::GatherRows& args) {
    device_.launch(Kernel::gather_rows, {args.rows.rows, divide_up(args.input.width, kThreads)},
                   args);
}

void GpuBackend::run(const op::RmsNorm& args) {
    gpu::Normalize norm = {.input = gpu::in_pieces(args.input),
                           .addends = parts_of(args.addends),
                           .weight = gpu::address_of(gpu::in_pieces(args.weight)),
                           .epsilon = args.epsilon,
                           .output = gpu::in_pieces(args.output)};
    if (args.converted.like != nullptr) {
        norm.encoding = multiplier_.input_encoding(args.converted.like);
        norm.encoded = gpu::byte_rows(gpu::in_pieces(args.converted.room));
    }
    device_.launch(Kernel::rms_norm, {args.input.rows, args.input.heads}, norm);
}

void GpuBackend::run(const op::LayerNorm& args) {
    device_.launch(Kernel::layer_norm, {args.values.rows}, args);
}

void GpuBackend::run(const op::RopeAngles& args) {
    device_.launch(Kernel::rope_angles, {args.positions.rows}, args);
}

void GpuBackend::run(const op::Rotate& args) {
    const int pairs = args.input.heads * args.input.width / 2;
    device_.launch(Kernel::rotate, {args.input.rows, divide_up(pairs, kThreads)}, args);
}

void GpuBackend::run(const op::Store& args) {
    device_.launch(Kernel::store, {args.batch.rows(), args.values.heads},
                   gpu::StoreRows{gpu::steady(args.batch), gpu::in_pieces(args.values),
                                  gpu::view_of(args.cache)});
}

void GpuBackend::run(const op::Linear& args) {
    multiplier_.run(args, choices().find(shape_of(args), args.input.rows));
}

void GpuBackend::run(const op::HeadLinear& args) {
    multiplier_.run(args, choices().find(shape_of(args), args.input.rows));
}

void GpuBackend::run(const op::FeedForward& args) {
    gpu::check_limit("experts", static_cast<int>(args.experts.size()), gpu::kMostExperts);
    multiplier_.run(args, choices().find(shape_of(args), args.input.rows));
}

void GpuBackend::run(const op::Route& args) {
    gpu::check_limit("experts", args.logits.width, gpu::kMostExperts);
    device_.launch(Kernel::route, {args.logits.rows}, args);
}

void GpuBackend::run(const op::SelectKeys& args) {
    gpu::check_limit("heads in the indexer", args.queries.heads, gpu::kMostIndexHeads);
    gpu::check_limit("values in a key of the indexer", args.queries.width, gpu::kMostIndexWidth);
    const int context = limits_.context_length;
    const int most = device_.workspace().rows_that_fit(
        std::min(args.batch.rows(), gpu::kMostBlocksInYAndZ), sizeof(float) * context);

    for (int first = 0; first < args.batch.rows(); first += most) {
        const int rows = std::min(most, args.batch.rows() - first);
        const gpu::IndexKeys some = {.batch = gpu::some_rows(args.batch, first, rows),
                                     .queries = gpu::in_pieces(args.queries).row_range(first, rows),
                                     .head_weights = args.head_weights.row_range(first, rows),
                                     .keys = gpu::view_of(args.keys),
                                     .scores = device_.workspace().tensor<float>(rows, context),
                                     .selected = args.selected.row_range(first, rows)};

        // So many rows are mostly a prompt's, and on NVIDIA's chips only one in eight has work.
        const gpu::Chip chip = device_.info().chip;
        const int sharing = chip == gpu::Chip::sm_90 && rows > 16 ? gpu::kSharedRows : 1;
        device_.launch(scoring_kernel(some, chip),
                       {blocks_to_fill(rows / sharing, divide_up(context, kThreads)), rows}, some);
        device_.launch(Kernel::select_keys, {rows}, some);
    }
}

void GpuBackend::run(const op::Sample& args) {
    const int vocab = args.logits.width;
    const int most =
        device_.workspace().rows_that_fit(args.logits.rows, (sizeof(float) + sizeof(int)) * vocab);

    for (int first = 0; first < args.logits.rows; first += most) {
        const int rows = std::min(most, args.logits.rows - first);
        op::Sample some = gpu::with_steady_batch(args);
        some.logits = args.logits.row_range(first, rows);
        some.picks = args.picks.row_range(first, rows);
        some.output = args.output.row_range(first, rows);
        some.biases.rows = 0;  // as with the page tables
        some.masks.rows = 0;

        gpu::Workspace room = device_.workspace();
        device_.launch(Kernel::sample, {rows},
                       gpu::SampleRows{some, room.tensor<float>(rows, vocab),
                                       room.tensor<std::int32_t>(rows, vocab)});
    }
}

}  // namespace halfbyte
