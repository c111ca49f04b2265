#include "runtime/loading/model_shapes.h"

#include <algorithm>
#include <map>

#include "engine/runner/dry_run.h"

namespace halfbyte {
namespace {

// Shares and costs only order and pace the tuning, so any processor's proportions will do.
constexpr Peaks kProportions = {.bytes = 1, .multiply_adds = {{16, 8, 4}}};

std::vector<MatrixShape> shapes_of(const op::Mlp& mlp) {
    std::vector<MatrixShape> shapes;
    for (const Matrix* matrix : {mlp.gate, mlp.up, mlp.down}) {
        shapes.push_back({matrix->format, matrix->rows, matrix->columns});
    }
    return shapes;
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
        ModelShape product = {shape_of(*args)};
        if (!args->experts.empty()) {
            product.routed = shapes_of(args->experts.front());
        }
        if (args->shared != nullptr) {
            product.shared = shapes_of(*args->shared);
        }
        return product;
    }
    return std::nullopt;
}

/// Adds the products that get one row for each stream, and returns their work.
Work add_step(DryRun& dry_run, const Workload& step, int groups,
              std::map<OpShape, ModelShape>& found) {
    struct Tally {
        int calls = 0;
        Work work;
    };
    std::map<OpShape, Tally> tallies;
    Work total;
    for (const AnyOp& call : dry_run.step(step)) {
        if (const std::optional<ModelShape> product = product_of(call, step.streams, groups)) {
            found.try_emplace(product->shape, *product);
            const Work work = dry_run.work(call);
            ++tallies[product->shape].calls;
            tallies[product->shape].work += work;
            total += work;
        }
    }

    for (const auto& [shape, tally] : tallies) {
        ModelShape& entry = found.at(shape);
        const int bucket = bucket_of(step.streams);
        entry.calls[bucket] = std::max(entry.calls[bucket], tally.calls);
        entry.cost[bucket] = kProportions.least_seconds(tally.work) / tally.calls;
        if (step.drafts == 0) {
            entry.share += kProportions.least_seconds(tally.work) /
                           kProportions.least_seconds(total) / kRowBuckets.size();
        }
    }
    return total;
}

}  // namespace

ModelShapes find_shapes(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
                        bool with_mtp, const Layout& layout) {
    std::vector<Workload> steps;
    for (const int rows : kRowBuckets) {
        steps.push_back({.streams = rows, .depth = 1});
        if (with_mtp) {
            steps.push_back({.streams = rows, .depth = 1, .drafts = 1});
        }
    }
    SizingOptions sizing = sizing_for(steps, config, {});
    if (with_mtp) {
        sizing.speculation = {.method = DraftMethod::mtp, .depth = 1};
    }
    DryRun dry_run(config, checkpoint, device, sizing, layout);

    ModelShapes model;
    std::map<OpShape, ModelShape> found;
    for (const Workload& step : steps) {
        const Work work = add_step(dry_run, step, layout.attention_groups(), found);
        if (step == steps.front()) {
            model.step_bytes = static_cast<std::size_t>(work.bytes);
        }
    }

    for (const auto& entry : found) {
        const auto has_choice = [&](int rows) {
            return device.variants(entry.first, rows).size() > 1;
        };
        if (std::ranges::any_of(kRowBuckets, has_choice)) {
            model.shapes.push_back(entry.second);
        }
    }
    std::ranges::stable_sort(model.shapes, std::greater{}, &ModelShape::share);
    return model;
}

}  // namespace halfbyte
