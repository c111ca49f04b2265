#include "toolkit/profile/timing_backend.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "device/trace/random_data.h"
#include "engine/runner/row_moves.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/stopwatch.h"

namespace halfbyte {
namespace {

/// The same in every layer: "indexer.wk" for "model.layers.3.self_attn.indexer.wk".
std::string short_name(const std::string& module) {
    const std::size_t last_dot = module.rfind('.');
    std::string last = module.substr(last_dot + 1);
    if (last == "gate" || module.ends_with(".router.layer")) {
        return "router";
    }
    for (const std::string parent : {"compressor.", "indexer."}) {
        if (module.find('.' + parent) != std::string::npos) {
            last.insert(0, parent);
        }
    }
    return last;
}

/// Its name without the kind of op.
std::string sizes_of(const OpShape& shape) {
    const std::string name = shape.name();
    return name.substr(name.find(' '));
}

struct Namer {
    const std::map<const Matrix*, std::string>& modules;

    OpProfile operator()(const op::StageTokens& args) const { return {"tokens", args.tokens.rows}; }
    OpProfile operator()(const op::RecallTokens& args) const {
        return {"tokens", args.tokens.rows};
    }
    OpProfile operator()(const op::Embed& args) const { return {"embedding", args.tokens.rows}; }
    OpProfile operator()(const op::Sum& args) const { return {"gather", args.output.rows}; }
    OpProfile operator()(const op::RmsNorm& args) const { return {"norms", args.input.rows}; }
    OpProfile operator()(const op::LayerNorm& args) const { return {"norms", args.values.rows}; }
    OpProfile operator()(const op::RopeAngles& args) const { return {"RoPE", args.output.rows}; }
    OpProfile operator()(const op::Rotate& args) const { return {"RoPE", args.input.rows}; }
    OpProfile operator()(const op::Store& args) const { return {"cache writes", args.values.rows}; }
    OpProfile operator()(const op::SelectKeys& args) const {
        return {"indexer scan", args.batch.rows()};
    }
    OpProfile operator()(const op::Attend& args) const {
        if (args.window > 0) {
            return {"attention in a window", args.batch.rows()};
        }
        return {args.counts ? "attention with pools" : "attention", args.batch.rows()};
    }
    OpProfile operator()(const op::Route& args) const { return {"routing", args.logits.rows}; }
    OpProfile operator()(const op::GatherRows& args) const { return {"gather", args.rows.rows}; }
    OpProfile operator()(const op::Sample& args) const { return {"sampling", args.logits.rows}; }
    OpProfile operator()(const op::KeepSamples& args) const { return {"tokens", args.picks.rows}; }
    OpProfile operator()(const op::Accept& args) const { return {"acceptance", args.chains.rows}; }
    OpProfile operator()(const op::ReadClock& /*args*/) const { return {"clock", 1}; }
    OpProfile operator()(const op::Gate& args) const { return {"gates", args.input.rows}; }
    OpProfile operator()(const op::DeltaRule& args) const {
        return {"delta rule", args.output.rows};
    }
    OpProfile operator()(const op::LocateEntries& args) const {
        return {"pooling", args.batch.rows()};
    }
    OpProfile operator()(const op::Pool& args) const { return {"pooling", args.batch.rows()}; }
    OpProfile operator()(const op::ListKeys& args) const {
        return {"key lists", args.batch.rows()};
    }
    OpProfile operator()(const op::WriteStreams& args) const {
        return {"hyper-connections", args.streams.rows};
    }
    OpProfile operator()(const op::ReadStreams& args) const {
        return {"hyper-connections", args.streams.rows};
    }

    OpProfile operator()(const op::Linear& args) const { return product(args, args.matrix); }
    OpProfile operator()(const op::HeadLinear& args) const {
        return product(args, args.matrices.front());
    }
    OpProfile operator()(const op::FeedForward& args) const {
        return {shape_of(args).name(), args.input.rows};
    }

    OpProfile operator()(const op::RotateAndSelect& args) const { return (*this)(args.select); }
    OpProfile operator()(const op::RotateAndAttend& args) const { return (*this)(args.attend); }
    OpProfile operator()(const op::PassStreams& args) const { return (*this)(args.read); }
    OpProfile operator()(const op::FinishHeads& args) const {
        return {"head norms, RoPE and cache writes", args.batch.rows()};
    }
    OpProfile operator()(const op::RouteAndFeed& args) const {
        return {shape_of(args.mlps).name() + ", with its router", args.mlps.input.rows};
    }

    /// Such as "q_b_proj + indexer.wq_b BF16 6144x2048", with the first one's format.
    OpProfile operator()(const op::Linears& args) const {
        OpProfile all;
        OpShape shape;
        for_each_part(args, [&](const AnyOp& part) {
            const auto& linear = std::get<op::Linear>(part);
            if (all.name.empty()) {
                shape = shape_of(linear);
            } else {
                all.name += " + ";
                shape.outputs += linear.matrix->rows;
            }
            all.name += short_name(modules.at(linear.matrix));
            all.rows = std::max(all.rows, linear.input.rows);
        });
        all.name += sizes_of(shape);
        return all;
    }

    template <class Op>
    OpProfile product(const Op& args, const Matrix* matrix) const {
        return {short_name(modules.at(matrix)) + sizes_of(shape_of(args)), args.input.rows};
    }
};

}  // namespace

DeviceMemory* TimingBackend::allocate_bytes(std::size_t bytes) {
    return allocations_.emplace(device().allocate_bytes(bytes), bytes).first->first;
}

const Matrix* TimingBackend::load(const StoredMatrix& stored) {
    return modules_.emplace(device().load(stored), stored.name).first->first;
}

const Matrix* TimingBackend::load_transposed(const StoredMatrix& stored) {
    return modules_.emplace(device().load_transposed(stored), stored.name).first->first;
}

Ints TimingBackend::copy_of(const Ints& tensor) {
    if (!tensor) {
        return tensor;
    }
    if (copies_used_ == copies_.size()) {
        copies_.emplace_back();
    }
    Ints& room = copies_[copies_used_++];
    if (room.rows < tensor.rows * tensor.width) {
        room = device().allocate<std::int32_t>(tensor.rows * tensor.width);
    }
    const Ints copy = {.memory = room.memory,
                       .rows = tensor.rows,
                       .width = tensor.width,
                       .row_stride = tensor.width};
    const Floats source = as_floats(tensor);
    device().run(op::Sum{{&source, 1}, as_floats(copy)});
    return copy;
}

AnyOp TimingBackend::preserved(AnyOp call) {
    const auto preserve = [this](Batch& batch) {
        batch.positions = copy_of(batch.positions);
        batch.first_pages = copy_of(batch.first_pages.first_rows(batch.rows()));
    };
    if (auto* attend = std::get_if<op::Attend>(&call)) {
        preserve(attend->batch);
        attend->counts = copy_of(attend->counts);
    } else if (auto* select = std::get_if<op::SelectKeys>(&call)) {
        preserve(select->batch);
    } else if (auto* feed_forward = std::get_if<op::FeedForward>(&call)) {
        feed_forward->chosen = copy_of(feed_forward->chosen);
    }
    return call;
}

template <class Call>
void TimingBackend::time_call(const Call& call) {
    if (!times_each_op_) {
        device().run(call);
        return;
    }
    const std::size_t index = taken_.calls.size();
    if (index == clocks_.size()) {
        clocks_.push_back(device().allocate<double>(2));
    }

    const auto launches = [this] { return launch_counts().value_or(LaunchCounts{}).kernels; };
    device().run(op::ReadClock{clocks_[index].first_rows(1)});
    const std::int64_t before = launches();
    device().run(call);
    const std::int64_t after = launches();
    device().run(op::ReadClock{clocks_[index].row_range(1, 1)});

    const Stopwatch stopwatch;
    OpProfile& timed = taken_.calls.emplace_back(std::visit(Namer{modules_}, call));
    timed.calls = 1;
    timed.launches = static_cast<int>(after - before);
    const auto note = [&](const AnyOp& part) {
        preserved_.emplace_back(index, preserved(part));
        if (const auto* store = std::get_if<op::Store>(&part)) {
            caches_[store->cache.memory] = store->cache.shape;
        }
    };
    if constexpr (std::is_same_v<Call, FusedOp>) {
        for_each_part(call, note);
    } else {
        note(call);
    }
    taken_.own_seconds += stopwatch.seconds();
}

void TimingBackend::execute(const AnyOp& call) {
    time_call(call);
}

void TimingBackend::execute_fused(const FusedOp& call) {
    if (launch_counts()) {
        time_call(call);
    } else {
        ForwardingBackend::execute_fused(call);
    }
}

void TimingBackend::replay(std::string_view key, FunctionRef<void()> enqueue) {
    if (times_each_op_) {
        device().record(enqueue)();
        return;
    }
    device().replay(key, [&] {
        step_clock_.start();
        enqueue();
        step_clock_.stop();
    });
}

TimingBackend::Taken TimingBackend::take_calls() {
    std::vector<double> gaps;  // between one call's end and the next one's start
    double last_end = 0;
    for (std::size_t call = 0; call < taken_.calls.size(); ++call) {
        const std::vector<double> clock = device().download(clocks_[call]);
        taken_.calls[call].seconds = clock[1] - clock[0];
        if (call > 0) {
            gaps.push_back(clock[0] - last_end);
        }
        last_end = clock[1];
    }
    for (const auto& [call, part] : preserved_) {
        taken_.calls[call].work += work_of(part, device());
    }

    // On a GPU a reading is a launch, and takes as long as a small op. Most gaps hold nothing else.
    const double reading_seconds = launch_counts() && !gaps.empty() ? median(gaps) : 0;
    for (OpProfile& call : taken_.calls) {
        call.seconds = std::max(call.seconds - reading_seconds, 0.0);
    }
    preserved_.clear();
    copies_used_ = 0;
    return std::exchange(taken_, {});
}

double TimingBackend::time_whole(FunctionRef<void()> run_step) {
    times_each_op_ = false;
    run_step();
    times_each_op_ = true;
    return step_clock_.seconds();
}

void TimingBackend::fill_caches() {
    constexpr int kRows = 1024;
    const auto slots_of = [&](DeviceMemory* memory) {
        return static_cast<int>(allocations_.at(memory) / caches_.at(memory).token_bytes());
    };
    int widest = 1;
    int most_slots = 1;
    for (const auto& [memory, shape] : caches_) {
        widest = std::max(widest, shape.heads * shape.width);
        most_slots = std::max(most_slots, slots_of(memory));
    }

    // One sequence whose positions are the slots.
    const Floats buffer = device().allocate<float>(kRows, widest);
    const Ints positions = device().allocate<std::int32_t>(kRows);
    const Batch batch = {
        .positions = positions,
        .first_pages = device().constant(std::vector<std::int32_t>(kRows), 1),
        .page_tables = device().constant(counting(divide_up(most_slots, kRows)), 1),
        .page_size = kRows};

    for (int first = 0; first < most_slots; first += kRows) {
        const int most_rows = std::min(kRows, most_slots - first);
        device().upload(random_values(most_rows * widest, first), buffer);
        device().upload(counting(most_rows, first), positions);
        for (const auto& [memory, shape] : caches_) {
            if (const int rows = std::min(kRows, slots_of(memory) - first); rows > 0) {
                const Floats vectors =
                    buffer.first_rows(rows).columns(0, shape.heads * shape.width);
                device().run(op::Store{
                    batch.row_range(0, rows), vectors.split_heads(shape.heads), {memory, shape}});
            }
        }
    }
}

}  // namespace halfbyte
