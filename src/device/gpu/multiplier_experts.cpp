// The launches of a feed-forward: the router, gate and up, and down.

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"
#include "device/gpu/multiplier.h"

namespace halfbyte::gpu {
namespace {

// After the experts' counts, and the count of the blocks that have listed their uses.
constexpr int kFirstArrival = kMostExperts + 1;

int uses_of_row(const op::FeedForward& args) {
    return (args.experts.empty() ? 0 : args.chosen.width) + (args.shared != nullptr ? 1 : 0);
}

op::RouteAndFeed some_rows(op::RouteAndFeed args, int first, int count) {
    const auto cut = [&](auto&... tensors) {
        ((tensors = tensors ? tensors.row_range(first, count) : tensors), ...);
    };
    cut(args.router.input, args.router.output, args.route.logits, args.route.experts,
        args.route.weights, args.route.padding, args.route.tokens, args.mlps.input,
        args.mlps.output, args.mlps.shared_gate, args.gate.input, args.gate.output);
    if (!args.mlps.experts.empty()) {
        cut(args.mlps.chosen, args.mlps.weights);
    }
    for (op::Converted* converted :
         {&args.router.converted, &args.mlps.converted, &args.gate.converted}) {
        *converted = converted_rows(*converted, first, count);
    }
    return args;
}

/// A little above the mean, so that a block takes most experts whole.
int usual_rows_of_expert(const op::FeedForward& args) {
    if (args.experts.empty()) {
        return args.input.rows;
    }
    const double mean = 1.0 * args.input.rows * args.chosen.width /
                        static_cast<double>(args.experts.size() * args.expert_sets);
    return std::min(args.input.rows, static_cast<int>(std::ceil(mean + std::sqrt(mean))));
}

/// The routed experts, and then the shared one.
void for_each_mlp(const op::FeedForward& args, FunctionRef<void(const op::Mlp&)> visit) {
    std::ranges::for_each(args.experts, visit);
    if (args.shared != nullptr) {
        visit(*args.shared);
    }
}

/// The kernels read it in pieces.
const float* bias_of(const Floats& bias) {
    return reinterpret_cast<const float*>(in_pieces(bias).data);
}

Side side_of(const op::Linear& args, int first_block) {
    return {packed(args.matrix).weight, rows_of(args.output), address_of(args.bias), first_block};
}

}  // namespace

const Multiplier::MlpTables& Multiplier::tables_for(const op::FeedForward& args) {
    std::vector<const void*> key;
    for_each_mlp(args, [&](const op::Mlp& mlp) {
        key.insert(key.end(), {mlp.gate, mlp.up, mlp.down, address_of(mlp.gate_bias),
                               address_of(mlp.up_bias), address_of(mlp.down_bias)});
    });
    if (const auto known = mlp_tables_.find(key); known != mlp_tables_.end()) {
        return known->second;
    }

    Table lone_gates;
    Table hidden;
    Table down;
    for_each_mlp(args, [&](const op::Mlp& mlp) {
        const Encoding result = input_encoding(mlp.down);
        if (method_for(mlp.gate) == method_for(mlp.up)) {
            lone_gates.products.emplace_back();
            hidden.add(mlp.gate, method_for(mlp.gate),
                       {.up = packed(mlp.up).weight,
                        .gating = Gating::fused,
                        .result = result,
                        .bias = bias_of(mlp.gate_bias),
                        .up_bias = bias_of(mlp.up_bias)});
        } else {
            lone_gates.add(mlp.gate, method_for(mlp.gate), {.bias = bias_of(mlp.gate_bias)});
            hidden.add(mlp.up, method_for(mlp.up),
                       {.gating = Gating::stored, .result = result, .bias = bias_of(mlp.up_bias)});
        }
        down.add(mlp.down, method_for(mlp.down), {.bias = bias_of(mlp.down_bias)});
    });
    lone_gates.upload(device_);
    hidden.upload(device_);
    down.upload(device_);
    return mlp_tables_[key] = {lone_gates, hidden, down};
}

std::vector<Multiplier::TableLaunch> Multiplier::launches_of(
    const Table& table, ProductSize size, const std::optional<Tile>& tuned) const {
    const Reader host = table.products.front().reader;
    const bool takes_guest = size.has_guest && tilings_.choose(host, size, tuned).tile.takes_guest;

    std::vector<TableLaunch> launches;
    for (const Method& method : table.methods) {
        size.has_guest = takes_guest && method.reader == host;
        if (!takes_guest || method.reader != Reader::bf16) {
            launches.push_back(
                {method, tilings_.choose(method.reader, size, tuned), size.has_guest});
        }
    }
    return launches;
}

void Multiplier::run(const op::FeedForward& args) {
    run(op::RouteAndFeed{.mlps = args});
}

void Multiplier::run(const op::RouteAndFeed& args) {
    const op::FeedForward& mlps = args.mlps;
    check_limit("experts", std::max(static_cast<int>(mlps.experts.size()), args.route.logits.width),
                kMostExperts);
    ensure(!mlps.shared_gate || !mlps.experts.empty(), "a gated shared expert is one among others");
    const MlpTables& tables = tables_for(mlps);
    const std::size_t use_bytes = sizeof(UseGroup) + sizeof(float) * tables.lone_gates.outputs +
                                  encoded_row_bytes(tables.hidden.outputs + mlps.output.width);
    const std::size_t row_bytes = encoded_row_bytes(mlps.input.width) +
                                  sizeof(int) * (mlps.experts.size() + 1) +
                                  uses_of_row(mlps) * use_bytes;
    const int rows = mlps.input.rows;
    const int most = device_.workspace().rows_that_fit(rows, row_bytes);

    // Every turn reads nearly all experts, so a short last one would leave its tiles almost empty.
    for (int first = 0; first < rows;) {
        const int count = divide_up(rows - first, divide_up(rows - first, most));
        feed_forward(some_rows(args, first, count), tables, mlps.feeds_norm && count == rows);
        first += count;
    }
}

bool Multiplier::reads_as_bf16(const op::Linear& args) const {
    return args.matrix != nullptr && method_for(args.matrix).reader == Reader::bf16;
}

/// Ends with the uses listed and in groups, and with the shared expert's gate.
void Multiplier::route(const op::RouteAndFeed& args, const UseLists& lists, Workspace room) {
    const op::Linear& router = args.router;
    const int rows = args.mlps.input.rows;
    const bool takes_gate = reads_as_bf16(router) && reads_as_bf16(args.gate);
    if (args.gate.matrix != nullptr && !takes_gate) {
        run(args.gate);
    }
    if (router.matrix == nullptr) {
        device_.launch(Kernel::list_uses, {divide_up(rows * lists.choices.uses_of_row, kThreads)},
                       lists);
        return;
    }
    if (!reads_as_bf16(router)) {
        run(router);
        launch(device_, args.route, lists);
        return;
    }

    const Weight& weight = packed(router.matrix).weight;
    const auto [kernel, tile] = tilings_.choose(
        Reader::bf16,
        {.rows = rows, .outputs = weight.rows, .inputs = weight.columns, .routes = true},
        tuned_tile(router_shape_of(router), rows));
    Multiply product = {.input = encode(router.input, router.converted, Encoding::bf16, room),
                        .rows = rows,
                        .sides = {side_of(router, 0)}};
    int blocks = divide_up(weight.rows, tile.outputs);
    if (takes_gate) {
        product.sides.at(product.side_count++) = side_of(args.gate, blocks++);
    }
    device_.launch(kernel, {blocks, divide_up(rows, tile.rows)},
                   MultiplyAndRoute{product, {args.route, lists}, lists.counts + kFirstArrival});
}

void Multiplier::feed_forward(const op::RouteAndFeed& whole, const MlpTables& tables,
                              bool leaves_sum) {
    const op::FeedForward& args = whole.mlps;
    const int experts = static_cast<int>(args.experts.size());
    const int rows = args.input.rows;
    const int uses = rows * uses_of_row(args);
    const std::optional<Tile> tuned = tuned_tile(shape_of(args), rows);
    const std::optional<Tile> tuned_down = tuned_tile(down_shape_of(args), rows);
    const auto size_of = [&](const Table& table) {
        const bool reads_bf16 = &table == &tables.down || args.input.format == Encoding::bf16;
        return ProductSize{.rows = usual_rows_of_expert(args),
                           .outputs = table.outputs * (&table == &tables.hidden ? 2 : 1),
                           .inputs = table.inputs,
                           .matrices = std::min(uses, experts + 1),
                           .least_outputs = table.least_outputs,
                           .has_guest = reads_bf16 && table.has_guest()};
    };

    // An encoded input comes first, where the router's own launch would put it too.
    const Workspace input_room = device_.workspace();
    Workspace room = input_room;
    room.take<std::byte>(rows * encoded_row_bytes(args.input.width));
    const auto take_rows = [&](int width, Encoding encoding) {
        const std::int64_t bytes = encoded_value_bytes(encoding, width);
        return Rows{room.take<std::byte>(uses * bytes), bytes, 0, width, encoding};
    };
    const Rows gates = take_rows(tables.lone_gates.outputs, Encoding::f32);
    const Rows hidden = take_rows(tables.hidden.outputs, Encoding::bf16);
    const Rows results =
        experts > 0 ? take_rows(args.output.width, Encoding::bf16) : in_pieces(args.output);

    UseLists lists;
    if (experts > 0) {
        const Reader usual = tables.hidden.products.front().reader;
        const int group_size = tilings_.choose(usual, size_of(tables.hidden), tuned).tile.rows;
        const int most_groups = std::min(uses, uses / group_size + experts + 1);
        lists = {.choices = {args.chosen, args.first_expert(), experts, uses_of_row(args)},
                 .uses = room.take<int>(std::size_t{1} * (experts + 1) * rows),
                 .counts = device_.counters(),
                 .groups = room.take<UseGroup>(most_groups),
                 .group_size = group_size,
                 .most_groups = most_groups};
        route(whole, lists, input_room);
    }

    const auto multiply = [&](const Table& table, const Rows& output) {
        const bool is_down = &table == &tables.down;
        ProductSize size = size_of(table);
        size.rows = experts > 0 && is_down ? std::min(size.rows, lists.group_size) : size.rows;
        const auto input_in = [&](Encoding encoding) {
            return is_down ? hidden : encode(args.input, args.converted, encoding, input_room);
        };
        for (const auto& [method, tiling, has_guest] :
             launches_of(table, size, is_down ? tuned_down : tuned)) {
            const auto [kernel, tile] = tiling;
            const Multiply stage = {
                .input = input_in(method.input),
                .rows = rows,
                .sides = {{{.output = output}}},
                .products = table.on_device,
                .groups = lists.groups,
                .uses = lists.uses,
                .uses_of_input = is_down ? 1 : uses_of_row(args),
                .blocks_of_group = divide_up(experts > 0 ? lists.group_size : rows, tile.rows),
                .gates = gates,
                .group_count = lists.most_groups,
                .swiglu = args.swiglu,
                .guest_input = has_guest ? input_in(Encoding::bf16) : Rows{}};
            device_.launch(kernel,
                           {divide_up(size.outputs, tile.outputs),
                            std::max(lists.most_groups, 1) * stage.blocks_of_group},
                           stage);
        }
    };
    multiply(tables.lone_gates, gates);
    multiply(tables.hidden, hidden);
    multiply(tables.down, results);

    if (const ExpertResults unadded = {lists.choices, args.weights, results, args.shared_gate};
        experts > 0 && leaves_sum) {
        unadded_ = unadded;
    } else if (experts > 0) {
        launch(device_, op::Sum{{&args.output, 1}, args.output}, unadded);
    }
}

}  // namespace halfbyte::gpu
