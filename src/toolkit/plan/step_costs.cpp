#include "toolkit/plan/step_costs.h"

#include <algorithm>

namespace halfbyte::plan {
namespace {

constexpr int kDepthForKeys = 32'768;  // beyond any indexer's top-k
constexpr int kUsualDepth = 4096;      // with fewer keys, attention and the indexer may launch less

/// Close at first, where each row more reads experts of its own.
std::vector<int> ladder_to(int most) {
    std::vector<int> counts;
    for (int count = 1; count < most; count *= count < 128 ? 2 : 4) {
        counts.push_back(count);
    }
    counts.push_back(most);
    return counts;
}

bool multiplies_fp8(const AnyOp& call) {
    const Matrix* matrix = nullptr;
    if (const auto* linear = std::get_if<op::Linear>(&call)) {
        matrix = linear->matrix;
    } else if (const auto* heads = std::get_if<op::HeadLinear>(&call)) {
        matrix = heads->matrices.front();
    } else if (const auto* mlp = std::get_if<op::FeedForward>(&call)) {
        matrix = (mlp->shared != nullptr ? *mlp->shared : mlp->experts.front()).gate;
    }
    return matrix != nullptr && matrix->format == WeightFormat::fp8;
}

double roofline(const Work& work, bool fp8, const Hardware& hardware) {
    const double products = hardware.efficiency.products;
    const Peaks peaks = {hardware.read_bytes * hardware.efficiency.memory,
                         {{hardware.fp4 * products, (fp8 ? hardware.fp8 : hardware.bf16) * products,
                           hardware.fp32 * products}}};
    return peaks.least_seconds(work);
}

double price_op(DryRun& dry_run, const AnyOp& call, const Hardware& hardware) {
    if (std::holds_alternative<op::Attend>(call) || std::holds_alternative<op::SelectKeys>(call) ||
        std::holds_alternative<op::DeltaRule>(call)) {
        return 0;  // These go by their keys and states.
    }
    const bool fp8 = multiplies_fp8(call);
    double seconds = roofline(dry_run.work(call), fp8, hardware);

    // All ranks wait for the one whose experts were chosen most.
    if (const auto* mlp = std::get_if<op::FeedForward>(&call); mlp && !mlp->experts.empty()) {
        for (op::FeedForward other = *mlp; ++other.expert_set < other.expert_sets;) {
            seconds = std::max(seconds, roofline(dry_run.work(other), fp8, hardware));
        }
    }
    return seconds;
}

/// All links and the network carry their shares at once.
double price_traffic(const Traffic& traffic, const Hardware& hardware) {
    if (traffic.peers == 0) {
        return 0;
    }
    const double peer_bytes = traffic.bytes / traffic.peers;
    const int near_peers = traffic.peers - traffic.remote_peers;
    const double on_links =
        near_peers == 0 ? 0
                        : peer_bytes * std::max(near_peers, hardware.links) / hardware.link_bytes;
    const double on_network =
        traffic.remote_peers == 0 ? 0 : peer_bytes * traffic.remote_peers / hardware.network_bytes;
    return hardware.efficiency.exchange_seconds +
           std::max(on_links, on_network) / hardware.efficiency.link;
}

/// Of a step, less what grows with the keys and the states.
struct StepSeconds {
    double own = 0;     // grows with one group's rows
    double shared = 0;  // grows with all groups' rows
    double drafter = 0;
    int launches = 0;       // less the drafter's
    int scoring_ranks = 1;  // among which the indexer divides the rows
};

StepSeconds price_step(DryRun& dry_run, const Workload& workload, const Hardware& hardware) {
    const std::vector<AnyOp>& calls = dry_run.step(workload);
    const std::vector<int>& launches = dry_run.recorder().launches;
    auto traffic = dry_run.traffic().begin();

    StepSeconds parts;
    bool in_drafter = false;  // whose ops lie between two readings of the clock
    for (std::size_t index = 0; index < calls.size(); ++index) {
        const auto add = [&](bool shared, double seconds) {
            (in_drafter ? parts.drafter : (shared ? parts.shared : parts.own)) += seconds;
        };
        for (; traffic != dry_run.traffic().end() && traffic->calls_before == index; ++traffic) {
            add(traffic->leaves_group, price_traffic(*traffic, hardware));
            if (!in_drafter && std::holds_alternative<op::SelectKeys>(calls[index])) {
                parts.scoring_ranks = std::max(parts.scoring_ranks, traffic->peers + 1);
            }
        }
        const AnyOp& call = calls[index];
        if (std::holds_alternative<op::ReadClock>(call)) {
            in_drafter = !in_drafter;
        } else {
            const int launched = launches.empty() ? 0 : launches[index];
            parts.launches += in_drafter ? 0 : launched;
            add(std::holds_alternative<op::FeedForward>(call),
                launched * hardware.efficiency.op_seconds + price_op(dry_run, call, hardware));
        }
    }
    return parts;
}

}  // namespace

double Curve::at(double rows) const {
    const auto above =
        std::lower_bound(points_.begin() + 1, points_.end() - 1, std::pair(rows, 0.0));
    const auto& [low_rows, low] = *(above - 1);
    const auto& [high_rows, high] = *above;
    return std::max(0.0, low + (high - low) * (rows - low_rows) / (high_rows - low_rows));
}

StepCosts::StepCosts(DryRun& dry_run, const ModelConfig& config, const Layout& layout,
                     const SizingOptions& sizing, const Hardware& hardware) {
    group_layers(config);
    const int groups = layout.attention_groups();
    const bool drafts = sizing.speculation.method == DraftMethod::mtp;

    const auto depth_for = [&](int rows) {
        return std::clamp(config.max_positions - rows, 0, kUsualDepth);
    };
    launches_per_pass_ = price_step(dry_run, {.depth = depth_for(1)}, hardware).launches;

    // A prompt picks once. What more it costs to pick in every row is the cost of picks.
    for (const int rows : ladder_to(sizing.chunk_size + sizing.max_running)) {
        const StepSeconds prompt =
            price_step(dry_run, {.rows = rows, .depth = depth_for(rows)}, hardware);
        scored_by_peers_.add(rows, 1 - 1.0 / prompt.scoring_ranks);
        own_.add(rows, prompt.own + prompt.drafter);
        if (groups > 1 && rows == 1) {
            shared_.add(1, prompt.shared);  // No dry run has fewer rows than groups.
        }
        shared_.add(rows * groups, prompt.shared);

        if (rows <= sizing.max_running) {
            const StepSeconds decode =
                price_step(dry_run, {.streams = rows, .depth = depth_for(1)}, hardware);
            picks_.add(rows, decode.own + decode.shared - prompt.own - prompt.shared);
        }
    }
    for (int streams = 1; drafts && streams <= sizing.max_running; streams *= 4) {
        draft_step_.add(
            streams,
            price_step(dry_run, {.streams = streams, .depth = depth_for(3), .drafts = 1}, hardware)
                .drafter);
    }
    price_keys(dry_run, std::min(config.max_positions - 1, kDepthForKeys), hardware);
}

void StepCosts::group_layers(const ModelConfig& config) {
    const auto attends = [](const LayerConfig& layer) {
        return layer.attention != AttentionKind::delta_rule;
    };
    const double attending = std::ranges::count_if(config.layers, attends);
    const double indexing = std::ranges::count_if(config.layers, &LayerConfig::has_indexer);

    for (const LayerConfig& layer : config.layers) {
        if (!attends(layer)) {
            continue;
        }
        const KeyPattern pattern(config, layer);
        auto alike = std::ranges::find(layers_, pattern, &Layers::pattern);
        if (alike == layers_.end()) {
            alike = layers_.insert(alike, {pattern});
        }
        alike->attention_share += 1 / attending;
        alike->indexer_share += layer.has_indexer ? 1 / indexing : 0;
    }
    if (config.mtp_layers > 0) {
        draft_pattern_.emplace(config, config.mtp_layer);
    }
}

/// From one row that sees `depth` + 1 keys. A key costs the same in every layer of a model.
void StepCosts::price_keys(DryRun& dry_run, int depth, const Hardware& hardware) {
    struct Total {
        Work work;
        int calls = 0;

        void add(const Work& one) {
            work += one;
            ++calls;
        }
    };
    Total attention;
    Total indexer;
    Total states;
    for (const AnyOp& call : dry_run.step({.depth = depth})) {
        if (std::holds_alternative<op::Attend>(call)) {
            attention.add(dry_run.work(call));
        } else if (std::holds_alternative<op::SelectKeys>(call)) {
            indexer.add(dry_run.work(call));
        } else if (std::holds_alternative<op::DeltaRule>(call)) {
            states.add(dry_run.work(call));
        }
    }

    const Efficiency& efficiency = hardware.efficiency;
    const auto cost_of = [&](const Total& total, double keys, double multiply_adds) {
        return keys > 0
                   ? KeyCost{total.work.bytes / keys / (hardware.read_bytes * efficiency.memory),
                             total.work.all_multiply_adds() / keys / multiply_adds}
                   : KeyCost{};
    };
    StepShape row;
    add_rows(row, depth, 1, 0, 0);
    const double rate = hardware.bf16 * efficiency.attention;
    attention_ = cost_of(attention, row.attended.all, rate);
    indexer_ = cost_of(indexer, row.scanned.all, rate);
    states_ = cost_of(states, 1, hardware.fp32 * efficiency.products);
    one_attention_ = cost_of(attention, attention.calls * row.attended.all, rate);
    one_indexer_ = cost_of(indexer, indexer.calls * row.scanned.all, rate);
}

void StepCosts::add_rows(StepShape& shape, double start, double rows, double picks, int draft_steps,
                         double copies) const {
    const double end = start + rows;
    shape.rows += copies * rows;
    shape.picks += copies * picks;
    shape.states.add({rows, 1}, copies);
    for (const auto& [pattern, attention_share, indexer_share] : layers_) {
        shape.attended.add(pattern.attended(start, end), copies * attention_share);
        shape.scanned.add(pattern.scanned(start, end), copies * indexer_share);
    }

    if (draft_steps > 0) {
        shape.drafting += copies;
        shape.draft_steps = std::max(shape.draft_steps, draft_steps);
        shape.attended_by_draft.add(draft_pattern_->attended(end - 1, end), copies);
        shape.scanned_by_draft.add(draft_pattern_->scanned(end - 1, end), copies);
    }
}

double StepCosts::seconds(std::span<const StepShape> groups) const {
    double all_rows = 0;
    double slowest = 0;
    double slowest_drafter = 0;
    for (const StepShape& shape : groups) {
        all_rows += shape.rows;
        slowest = std::max(
            slowest, own_.at(shape.rows) + picks_.at(shape.picks) +
                         attention_.seconds(shape.attended) + states_.seconds(shape.states) +
                         indexer_.seconds(shape.scanned) * (1 - scored_by_peers_.at(shape.rows)));
        if (shape.draft_steps > 0) {
            const double step = draft_step_.at(shape.drafting) +
                                one_attention_.seconds(shape.attended_by_draft) +
                                one_indexer_.seconds(shape.scanned_by_draft);
            slowest_drafter = std::max(slowest_drafter, shape.draft_steps * step);
        }
    }
    return slowest + shared_.at(all_rows) + slowest_drafter;
}

}  // namespace halfbyte::plan
