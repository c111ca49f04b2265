#include "profile/timing_backend.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "profile/random_data.h"
#include "profile/timing.h"

namespace halfbyte {
namespace {

/// The same in every layer: "indexer.wk" for "model.layers.3.self_attn.indexer.wk".
std::string short_name(const std::string& module) {
    const std::size_t last_dot = module.rfind('.');
    const std::string last = module.substr(last_dot + 1);
    if (module.find(".indexer.") != std::string::npos) {
        return "indexer." + last;
    }
    return last == "gate" ? "router" : last;
}

struct Namer {
    const std::map<const Matrix*, std::string>& modules;

    TimedCall operator()(const op::StageTokens& args) const { return {"tokens", args.tokens.rows}; }
    TimedCall operator()(const op::RecallTokens& args) const {
        return {"tokens", args.tokens.rows};
    }
    TimedCall operator()(const op::Embed& args) const { return {"embedding", args.tokens.rows}; }
    TimedCall operator()(const op::Sum& args) const { return {"gather", args.output.rows}; }
    TimedCall operator()(const op::RmsNorm& args) const { return {"norms", args.input.rows}; }
    TimedCall operator()(const op::LayerNorm& args) const { return {"norms", args.values.rows}; }
    TimedCall operator()(const op::RopeAngles& args) const { return {"RoPE", args.output.rows}; }
    TimedCall operator()(const op::Rotate& args) const { return {"RoPE", args.input.rows}; }
    TimedCall operator()(const op::Store& args) const { return {"cache writes", args.values.rows}; }
    TimedCall operator()(const op::SelectKeys& args) const {
        return {"indexer scan", args.batch.rows()};
    }
    TimedCall operator()(const op::Attend& args) const { return {"attention", args.batch.rows()}; }
    TimedCall operator()(const op::Route& args) const { return {"routing", args.logits.rows}; }
    TimedCall operator()(const op::GatherRows& args) const { return {"gather", args.rows.rows}; }
    TimedCall operator()(const op::Sample& args) const { return {"sampling", args.logits.rows}; }
    TimedCall operator()(const op::SeatSamples& args) const { return {"tokens", args.picks.rows}; }
    TimedCall operator()(const op::Accept& args) const { return {"acceptance", args.chains.rows}; }
    TimedCall operator()(const op::ReadClock& /*args*/) const { return {"clock", 1}; }

    TimedCall operator()(const op::Linear& args) const { return product(args, args.matrix); }
    TimedCall operator()(const op::HeadLinear& args) const {
        return product(args, args.matrices.front());
    }
    TimedCall operator()(const op::FeedForward& args) const {
        return {shape_of(args).name(), args.input.rows};
    }

    template <class Op>
    TimedCall product(const Op& args, const Matrix* matrix) const {
        const std::string shape = shape_of(args).name();
        return {short_name(modules.at(matrix)) + shape.substr(shape.find(' ')), args.input.rows};
    }
};

}  // namespace

const Matrix* TimingBackend::load(const StoredMatrix& stored) {
    return modules_.emplace(device().load(stored), stored.name).first->first;
}

const Matrix* TimingBackend::load_transposed(const StoredMatrix& stored) {
    return modules_.emplace(device().load_transposed(stored), stored.name).first->first;
}

Tensor<double> TimingBackend::clock_for(std::size_t call) {
    if (call == clocks_.size()) {
        clocks_.push_back(device().allocate<double>(2));
    }
    return clocks_[call];
}

void TimingBackend::watch(const AnyOp& call) {
    const Stopwatch stopwatch;
    const Tensor<double> clock = clock_for(taken_.calls.size());
    taken_.calls.push_back(std::visit(Namer{modules_}, call));
    taken_.calls.back().work = work_of(call, device());
    if (const auto* store = std::get_if<op::Store>(&call)) {
        caches_[store->cache.memory] = store->cache;
    }
    taken_.own_seconds += stopwatch.seconds();

    device().run(op::ReadClock{clock.first_rows(1)});
    pass_on(call);
    device().run(op::ReadClock{clock.row_range(1, 1)});
}

TimingBackend::Taken TimingBackend::take_calls() {
    for (std::size_t call = 0; call < taken_.calls.size(); ++call) {
        const std::vector<double> clock = device().download(clocks_[call]);
        taken_.calls[call].seconds = clock[1] - clock[0];
    }
    return std::exchange(taken_, {});
}

void TimingBackend::fill_caches(int pages, int page_size) {
    constexpr int kRows = 1024;
    int widest = 0;
    for (const auto& [memory, cache] : caches_) {
        widest = std::max(widest, cache.shape.heads * cache.shape.width);
    }
    const auto counting = [](int first, int count) {
        std::vector<std::int32_t> numbers(count);
        std::iota(numbers.begin(), numbers.end(), first);
        return numbers;
    };

    // One sequence that owns every page.
    const Floats buffer = device().allocate<float>(kRows, widest);
    const Ints positions = device().allocate<std::int32_t>(kRows);
    Batch batch = {.first_pages = device().constant(std::vector<std::int32_t>(kRows), 1),
                   .page_tables = device().constant(counting(0, pages), 1),
                   .page_size = page_size};

    for (int first = 0; first < pages * page_size; first += kRows) {
        const int rows = std::min(kRows, pages * page_size - first);
        const Floats values = device().upload(random_values(rows * widest, first), buffer);
        batch.positions = device().upload(counting(first, rows), positions);
        for (const auto& [memory, cache] : caches_) {
            const Floats vectors = values.columns(0, cache.shape.heads * cache.shape.width);
            device().run(op::Store{batch, vectors.split_heads(cache.shape.heads), cache});
        }
    }
}

}  // namespace halfbyte
