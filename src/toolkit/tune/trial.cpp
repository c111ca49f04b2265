#include "toolkit/tune/trial.h"

#include <algorithm>

#include "base/format_bytes.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "device/trace/random_data.h"
#include "toolkit/common/random_matrix.h"

namespace halfbyte {
namespace {

Floats random_tensor(Backend& device, int rows, int width) {
    return device.constant(random_values(std::size_t{1} * rows * width, width), width);
}

}  // namespace

Trial::Trial(const ModelShape& product, std::unique_ptr<Backend> device, std::size_t cold_bytes)
    : shape_(product.shape),
      most_rows_(product.most_rows()),
      device_(std::move(device)),
      clock_(*device_) {
    if (shape_.op == OpShape::Op::linear) {
        prepare_linear(product, cold_bytes);
    } else if (shape_.op == OpShape::Op::router) {
        prepare_router(product, cold_bytes);
    } else {
        prepare_feed_forward(product, cold_bytes);
    }
}

void Trial::prepare_linear(const ModelShape& product, std::size_t cold_bytes) {
    const std::vector<ModelShape::Side> whole = {{shape_.outputs, device_->activation_format()}};
    std::vector<MatrixShape> matrices;
    for (const ModelShape::Side& side : product.sides.empty() ? whole : product.sides) {
        matrices.push_back({shape_.format, side.outputs, shape_.inputs});

        // Results in an MX format could not be read back.
        const int width = shape_.matrices * side.outputs;
        outputs_.push_back(side.result == Encoding::f32
                               ? device_->allocate<float>(most_rows_, width)
                               : device_->allocate_activations(most_rows_, width));
    }
    weights_ = load_copies(matrices, shape_.matrices, cold_bytes);
    prepare_input(shape_.matrices * shape_.inputs,
                  shape_.matrices == 1 ? weights_.sets.front().front() : nullptr);
}

void Trial::prepare_feed_forward(const ModelShape& product, std::size_t cold_bytes) {
    // The routed experts pass through the cache between two uses of a shared one.
    weights_ = load_copies(product.routed, 1, cold_bytes);
    shared_ = load_copies(product.shared, 1, cold_bytes / (shape_.top_k + 1));

    const Matrix* gate = (shape_.top_k > 0 ? weights_ : shared_).sets.front().front();
    prepare_input(gate->columns, gate);
    outputs_ = {device_->allocate_activations(most_rows_, gate->columns)};
    if (shape_.top_k > 0) {
        routes_ = random_routes(most_rows_, shape_.matrices, shape_.top_k, 0);
        chosen_ = device_->constant(routes_, shape_.top_k);
        expert_weights_ = random_tensor(*device_, most_rows_, shape_.top_k);
    }
}

void Trial::prepare_router(const ModelShape& product, std::size_t cold_bytes) {
    weights_ = load_copies({{shape_.format, shape_.outputs, shape_.inputs}}, 1, cold_bytes);
    const Matrix* small =
        device_->load(RandomMatrices({WeightFormat::bf16, kMxBlock, kMxBlock}).next());
    small_experts_.assign(shape_.outputs, {small, small, small});
    prepare_input(shape_.inputs, nullptr);

    const ModelShape::Routing& routing = product.routing;
    const bool has_bias = routing.scoring != op::Scoring::softmax;
    router_.route = {.logits = device_->allocate<float>(most_rows_, shape_.outputs),
                     .scoring = routing.scoring,
                     .bias = has_bias ? random_tensor(*device_, 1, shape_.outputs) : Floats{},
                     .groups = routing.groups,
                     .top_groups = routing.top_groups,
                     .experts = device_->allocate<std::int32_t>(most_rows_, routing.top_k),
                     .weights = device_->allocate<float>(most_rows_, routing.top_k)};
    router_.mlps = {.experts = small_experts_,
                    .output = device_->allocate_activations(most_rows_, kMxBlock)};
    outputs_ = {router_.mlps.output, router_.route.weights};
}

/// Follows the last `load`. If such a matrix takes an MX format, a norm writes that, as in a step.
void Trial::prepare_input(int width, const Matrix* like) {
    constexpr int kNoAttention = 32;
    device_->reserve({kNoAttention, kNoAttention, 1, kNoAttention});

    input_ = device_->allocate_activations(most_rows_, width);
    if (like == nullptr || device_->input_format(like) == input_.format) {
        device_->upload(random_values(std::size_t{1} * most_rows_ * width, width), input_);
        return;
    }
    converted_ = {device_->allocate_activations(most_rows_, width), like};
    device_->run(op::RmsNorm{.input = random_tensor(*device_, most_rows_, width),
                             .weight = device_->constant(std::vector<float>(width, 1), width),
                             .output = input_,
                             .converted = converted_});
}

Trial::Copies Trial::load_copies(const std::vector<MatrixShape>& parts, int repeats,
                                 std::size_t bytes) {
    if (parts.empty()) {
        return {};
    }
    std::vector<RandomMatrices> sources;
    std::size_t set_bytes = 0;
    for (const MatrixShape& part : parts) {
        set_bytes += repeats * sources.emplace_back(part).bytes_each();
    }

    Copies copies;
    copies.sets.resize(std::max<std::size_t>(1, divide_up(bytes, set_bytes)));
    if (const std::size_t free = device_->free_bytes(); copies.sets.size() * set_bytes > free) {
        fail("timing it needs {} of memory, but only {} is free",
             format_bytes(copies.sets.size() * set_bytes), format_bytes(free));
    }
    for (std::vector<const Matrix*>& set : copies.sets) {
        for (std::size_t i = 0; i < repeats * sources.size(); ++i) {
            set.push_back(device_->load(sources[i % sources.size()].next()));
        }
    }
    return copies;
}

op::Converted Trial::converted_rows(int rows) const {
    return converted_.like == nullptr
               ? converted_
               : op::Converted{converted_.room.first_rows(rows), converted_.like};
}

std::function<void()> Trial::next_call(int rows) {
    if (shape_.op == OpShape::Op::linear) {
        return next_linear(rows);
    }
    return shape_.op == OpShape::Op::router ? next_router(rows) : next_feed_forward(rows);
}

std::function<void()> Trial::next_linear(int rows) {
    const Floats input = input_.first_rows(rows);
    const std::span matrices = weights_.next();
    if (shape_.matrices > 1) {
        const op::HeadLinear heads = {
            input.split_heads(shape_.matrices), matrices,
            outputs_.front().first_rows(rows).split_heads(shape_.matrices)};
        return [heads, this] { device_->run(heads); };
    }

    op::Linears sides;
    for (std::size_t side = 0; side < matrices.size(); ++side) {
        sides.parts.at(side) = {
            input, matrices[side], {}, outputs_[side].first_rows(rows), converted_rows(rows)};
    }
    return [sides, this] { device_->run(sides); };
}

std::function<void()> Trial::next_router(int rows) {
    op::RouteAndFeed args = router_;
    op::Route& route = args.route;
    route.logits = route.logits.first_rows(rows);
    args.mlps.chosen = route.experts = route.experts.first_rows(rows);
    args.mlps.weights = route.weights = route.weights.first_rows(rows);
    args.mlps.input = input_.first_rows(rows).columns(0, kMxBlock);
    args.mlps.output = args.mlps.output.first_rows(rows);
    args.router = {input_.first_rows(rows), weights_.next().front(), {}, route.logits};
    return [args, this] { device_->run(args); };
}

std::function<void()> Trial::next_feed_forward(int rows) {
    const auto mlp_of = [](const auto& set) { return op::Mlp{set[0], set[1], set[2]}; };
    op::FeedForward args = {.input = input_.first_rows(rows),
                            .output = outputs_.front().first_rows(rows),
                            .converted = converted_rows(rows)};
    std::vector<op::Mlp> experts;
    if (shape_.top_k > 0) {
        args.chosen = chosen_.first_rows(rows);
        args.weights = expert_weights_.first_rows(rows);

        std::vector<bool> is_chosen(shape_.matrices);
        for (const std::int32_t expert : std::span(routes_).first(rows * shape_.top_k)) {
            is_chosen[expert] = true;
        }
        for (const bool chosen : is_chosen) {
            experts.push_back(mlp_of(chosen ? weights_.next() : weights_.sets.front()));
        }
    }
    const std::optional<op::Mlp> shared =
        shared_.sets.empty() ? std::nullopt : std::optional(mlp_of(shared_.next()));

    return [=, this]() mutable {
        args.experts = experts;
        args.shared = shared ? &*shared : nullptr;
        device_->run(args);
    };
}

void Trial::follow(const TuningTable& table) {
    apply_table(table, {}, *device_);
}

std::vector<float> Trial::output(int variant, int rows) {
    device_->choices().set(shape_, bucket_of(rows), variant);
    weights_.turn = 0;
    shared_.turn = 0;

    for (const Floats& output : outputs_) {
        device_->upload(std::vector(std::size_t{1} * rows * output.width, kNan), output);
    }
    const std::function<void()> call = next_call(rows);
    call();

    std::vector<float> all;
    for (const Floats& output : outputs_) {
        const std::vector<float> values = device_->download(output.first_rows(rows));
        all.insert(all.end(), values.begin(), values.end());
    }
    return all;
}

double Trial::seconds(int variant, int rows, int calls) {
    device_->choices().set(shape_, bucket_of(rows), variant);
    std::vector<std::function<void()>> prepared(calls);
    std::ranges::generate(prepared, [&] { return next_call(rows); });

    const auto time_once = clock_.record([&] {
        for (const std::function<void()>& call : prepared) {
            call();
        }
    });
    return time_once() / calls;
}

}  // namespace halfbyte
