#include "toolkit/tune/trial.h"

#include <algorithm>

#include "base/format_bytes.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "device/trace/random_data.h"
#include "toolkit/common/random_matrix.h"

namespace halfbyte {

Trial::Trial(const ModelShape& product, std::unique_ptr<Backend> device, std::size_t cold_bytes)
    : shape_(product.shape), device_(std::move(device)), clock_(*device_) {
    const bool is_linear = shape_.op == OpShape::Op::linear;
    if (is_linear) {
        weights_ = load_copies({{shape_.format, shape_.outputs, shape_.inputs}}, shape_.matrices,
                               cold_bytes);
    } else {
        // The routed experts pass through the cache between two uses of a shared one.
        weights_ = load_copies(product.routed, 1, cold_bytes);
        shared_ = load_copies(product.shared, 1, cold_bytes / (shape_.top_k + 1));
    }
    constexpr int kNoAttention = 32;
    device_->reserve({kNoAttention, kNoAttention, 1, kNoAttention});

    int rows = 0;
    for (std::size_t bucket = 0; bucket < kRowBuckets.size(); ++bucket) {
        rows = product.calls[bucket] > 0 ? kRowBuckets[bucket] : rows;
    }
    const auto random_rows = [&](int width) {
        return device_->constant(random_values(std::size_t{1} * rows * width, width), width);
    };
    input_ = random_rows(is_linear ? shape_.matrices * shape_.inputs : shape_.inputs);
    output_ = device_->allocate<float>(
        rows, is_linear ? shape_.matrices * shape_.outputs : shape_.inputs);
    if (shape_.top_k > 0) {
        routes_ = random_routes(rows, shape_.matrices, shape_.top_k, 0);
        chosen_ = device_->constant(routes_, shape_.top_k);
        expert_weights_ = random_rows(shape_.top_k);
    }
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

std::function<void()> Trial::next_call(int rows) {
    if (shape_.op == OpShape::Op::feed_forward) {
        return next_feed_forward(rows);
    }
    const Floats input = input_.first_rows(rows);
    const Floats output = output_.first_rows(rows);
    const std::span matrices = weights_.next();
    if (shape_.matrices == 1) {
        return [=, this] { device_->run(op::Linear{input, matrices.front(), {}, output}); };
    }
    return [=, this] {
        device_->run(op::HeadLinear{input.split_heads(shape_.matrices), matrices,
                                    output.split_heads(shape_.matrices)});
    };
}

std::function<void()> Trial::next_feed_forward(int rows) {
    const auto mlp_of = [](const auto& set) { return op::Mlp{set[0], set[1], set[2]}; };
    op::FeedForward args = {.input = input_.first_rows(rows), .output = output_.first_rows(rows)};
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

std::vector<float> Trial::output(int variant, int rows) {
    device_->choices().set(shape_, bucket_of(rows), variant);
    weights_.turn = 0;
    shared_.turn = 0;

    const Floats output =
        device_->upload(std::vector(std::size_t{1} * rows * output_.width, kNan), output_);
    const std::function<void()> call = next_call(rows);
    call();
    return device_->download(output);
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
