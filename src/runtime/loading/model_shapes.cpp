#include "runtime/loading/model_shapes.h"

#include <algorithm>
#include <map>

#include "device/gpu/gpu_backend.h"
#include "model/load_weights.h"
#include "runtime/loading/gpu_dry_run.h"

namespace halfbyte {
namespace {

// Shares and costs only order and pace the tuning, so any processor's proportions will do.
constexpr Peaks kProportions = {.bytes = 1, .multiply_adds = {{16, 8, 4}}};

constexpr int kMostDecodingStreams = 512;

/// One look into the tuning table, and the work of the product that follows it.
struct ShapeUse {
    ModelShape product;
    int rows = 0;
    Work work;
    double part = 1;  // of that work
};

std::vector<MatrixShape> shapes_of(const op::Mlp& mlp) {
    std::vector<MatrixShape> shapes;
    for (const Matrix* matrix : {mlp.gate, mlp.up, mlp.down}) {
        shapes.push_back({matrix->format, matrix->rows, matrix->columns});
    }
    return shapes;
}

ModelShape feed_forward_of(const OpShape& shape, const op::FeedForward& args) {
    return {
        .shape = shape,
        .routed =
            args.experts.empty() ? std::vector<MatrixShape>{} : shapes_of(args.experts.front()),
        .shared = args.shared == nullptr ? std::vector<MatrixShape>{} : shapes_of(*args.shared)};
}

/// Nothing unless the call is a product of so many rows from each attention group that it serves.
std::optional<ModelShape> product_of(const AnyOp& call, int rows, int groups) {
    if (const auto* args = std::get_if<op::Linear>(&call);
        args && (args->input.rows == rows || args->input.rows == rows * groups)) {
        return ModelShape{shape_of(*args)};
    }
    if (const auto* args = std::get_if<op::HeadLinear>(&call); args && args->input.rows == rows) {
        return ModelShape{shape_of(*args)};
    }
    if (const auto* args = std::get_if<op::FeedForward>(&call);
        args && args->input.rows == rows * groups) {
        return feed_forward_of(shape_of(*args), *args);
    }
    return std::nullopt;
}

/// A CPU looks each plain op up. Those with one row for each stream meet every shape.
std::vector<ShapeUse> uses_in(DryRun& dry_run, const Workload& step, int groups) {
    std::vector<ShapeUse> uses;
    for (const AnyOp& call : dry_run.step(step)) {
        if (const std::optional<ModelShape> product = product_of(call, step.streams, groups)) {
            uses.push_back({*product, step.streams, dry_run.work(call)});
        }
    }
    return uses;
}

/// Finds the parts of a GPU's op that one of its choices is for.
ShapeUse use_of(const LaunchedOp::Choice& choice, const LaunchedOp& launched, DryRun& dry_run) {
    const OpShape& shape = choice.shape;
    const bool is_of_mlps = shape.op == OpShape::Op::feed_forward || shape.op == OpShape::Op::down;
    ShapeUse use = {{shape}, choice.rows};
    int outputs = 0;

    for (const AnyOp& part : launched.parts) {
        const auto* linear = std::get_if<op::Linear>(&part);
        if (const auto* mlps = std::get_if<op::FeedForward>(&part); mlps && is_of_mlps) {
            use = {feed_forward_of(shape, *mlps), choice.rows, dry_run.work(part),
                   shape.op == OpShape::Op::down ? 1.0 / 3 : 2.0 / 3};
        } else if (const auto* route = std::get_if<op::Route>(&part)) {
            use.product.routing = {route->experts.width, route->groups, route->top_groups,
                                   route->scoring};
        } else if (std::holds_alternative<op::HeadLinear>(part)) {
            use.work = dry_run.work(part);
        } else if (linear && linear->matrix->format == shape.format &&
                   linear->input.rows == choice.rows && !is_of_mlps) {
            use.product.sides.push_back({linear->matrix->rows, linear->output.format});
            use.work += dry_run.work(part);
            outputs += linear->matrix->rows;
        }
    }

    // Matrices of several formats that one kernel reads, such as F32 and BF16, are timed as one.
    if (outputs != shape.outputs && !use.product.sides.empty()) {
        use.product.sides = {{shape.outputs, Encoding::f32}};
    }
    return use;
}

/// A GPU's back end joins and splits products, so it is asked what it looks up.
std::vector<ShapeUse> uses_in(GpuDryRun& dry_run, const Workload& step, int /*groups*/) {
    dry_run.step(step);
    std::vector<ShapeUse> uses;
    for (const LaunchedOp& launched : dry_run.launched()) {
        for (const LaunchedOp::Choice& choice : launched.choices) {
            uses.push_back(use_of(choice, launched, dry_run));
        }
    }
    return uses;
}

/// Each bucket as streams that decode, and on a GPU the largest as short prompts. A prompt's last
/// layer has fewer queries than keys, which parts products that otherwise run side by side.
std::vector<Workload> steps_for(bool on_gpu, bool with_mtp, int groups) {
    std::vector<Workload> steps;
    const int most_rows = kMaxChunkSize / groups;
    for (const int rows : kRowBuckets) {
        if (rows <= kMostDecodingStreams) {
            steps.push_back({.streams = rows, .depth = 1});
        }
        if (rows <= kMostDecodingStreams && with_mtp) {
            steps.push_back({.streams = rows, .depth = 1, .drafts = 1});
        }
        if (on_gpu && rows <= most_rows && rows > std::min(kMostDecodingStreams, most_rows / 2)) {
            const int streams = std::min(rows / 2, kMostDecodingStreams);
            steps.push_back({.streams = streams, .rows = rows / streams});
        }
    }
    return steps;
}

class ShapeFinder {
public:
    ShapeFinder(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
                const Layout& layout)
        : config_(config), checkpoint_(checkpoint), device_(device), layout_(layout) {}

    void add_dry_run(bool with_mtp) {
        auto* const gpu = dynamic_cast<GpuBackend*>(&device_);
        const std::vector steps = steps_for(gpu != nullptr, with_mtp, layout_.attention_groups());
        SizingOptions sizing = sizing_for(steps, config_, {});
        if (with_mtp) {
            sizing.speculation = {.method = DraftMethod::mtp, .depth = 1};
        }

        const auto add_steps = [&](auto&& dry_run) {
            for (const Workload& step : steps) {
                add_step(step, uses_in(dry_run, step, layout_.attention_groups()));
            }
        };
        if (gpu != nullptr) {
            add_steps(GpuDryRun(config_, checkpoint_, {gpu->device().info(), gpu->activations()},
                                sizing, layout_));
        } else {
            add_steps(DryRun(config_, checkpoint_, device_, sizing, layout_));
        }
    }

    ModelShapes result() const {
        ModelShapes model = {.step_bytes = step_bytes_};
        for (const auto& entry : found_) {
            const auto has_choice = [&](int rows) {
                return device_.variants(entry.first, rows).size() > 1;
            };
            if (std::ranges::any_of(kRowBuckets, has_choice)) {
                ModelShape& product = model.shapes.emplace_back(entry.second);
                product.share /= plain_steps_;

                // Any step may have fewer rows for it than those of the dry runs.
                for (std::size_t bucket = kRowBuckets.size() - 1; bucket > 0; --bucket) {
                    if (product.calls[bucket - 1] == 0 && product.calls[bucket] > 0) {
                        product.calls[bucket - 1] = 1;
                    }
                }
            }
        }
        std::ranges::stable_sort(model.shapes, std::greater{}, &ModelShape::share);
        return model;
    }

private:
    void add_step(const Workload& step, const std::vector<ShapeUse>& uses) {
        const auto cost_of = [](const ShapeUse& use) {
            return use.part * kProportions.least_seconds(use.work);
        };
        double total_cost = 0;
        double bytes = 0;
        for (const ShapeUse& use : uses) {
            total_cost += cost_of(use);
            bytes += use.part * use.work.bytes;
        }
        step_bytes_ = step_bytes_ > 0 ? step_bytes_ : static_cast<std::size_t>(bytes);
        plain_steps_ += step.drafts == 0 ? 1 : 0;

        std::map<std::pair<OpShape, int>, int> calls;
        for (const ShapeUse& use : uses) {
            ModelShape& entry = found_.try_emplace(use.product.shape, use.product).first->second;
            const int bucket = bucket_of(use.rows);

            // Such as the output head's turns of a few rows each, which belong to no smaller step.
            const bool is_turn = use.rows < step.streams;
            const int count = is_turn ? 1 : ++calls[{entry.shape, bucket}];
            entry.calls[bucket] = std::max(entry.calls[bucket], count);
            entry.cost[bucket] = cost_of(use);
            entry.share += step.drafts == 0 ? cost_of(use) / total_cost : 0;
        }
    }

    const ModelConfig& config_;
    const Checkpoint& checkpoint_;
    Backend& device_;
    Layout layout_;

    std::map<OpShape, ModelShape> found_;
    std::size_t step_bytes_ = 0;
    int plain_steps_ = 0;  // without drafts
};

}  // namespace

int ModelShape::most_rows() const {
    int rows = 0;
    for (std::size_t bucket = 0; bucket < kRowBuckets.size(); ++bucket) {
        rows = calls[bucket] > 0 ? kRowBuckets[bucket] : rows;
    }
    return rows;
}

ModelShapes find_shapes(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
                        bool with_mtp, const Layout& layout) {
    ShapeFinder finder(config, checkpoint, device, layout);
    finder.add_dry_run(with_mtp);
    return finder.result();
}

ModelShapes find_all_shapes(const ModelConfig& config, const Checkpoint& checkpoint,
                            Backend& device, const Layout& layout) {
    ShapeFinder finder(config, checkpoint, device, layout);
    finder.add_dry_run(false);
    if (has_mtp_layer(config, checkpoint)) {
        finder.add_dry_run(true);
    }
    return finder.result();
}

}  // namespace halfbyte
