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
        args.route.weights, args.route.padding, args.mlps.input, args.mlps.output);
    if (!args.mlps.experts.empty()) {
        cut(args.mlps.chosen, args.mlps.weights);
    }
    args.router.converted = converted_rows(args.router.converted, first, count);
    args.mlps.converted = converted_rows(args.mlps.converted, first, count);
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

}  // namespace

const Multiplier::MlpTables& Multiplier::tables_for(const op::FeedForward& args) {
    std::vector<const Matrix*> matrices;
    matrices.reserve(3 * (args.experts.size() + 1));
    for (const op::Mlp& mlp : args.experts) {
        matrices.insert(matrices.end(), {mlp.gate, mlp.up, mlp.down});
    }
    if (args.shared != nullptr) {
        matrices.insert(matrices.end(), {args.shared->gate, args.shared->up, args.shared->down});
    }
    if (const auto known = mlp_tables_.find(matrices); known != mlp_tables_.end()) {
        return known->second;
    }

    Table lone_gates;
    Table hidden;
    Table down;
    for (std::size_t first = 0; first < matrices.size(); first += 3) {
        const op::Mlp mlp = {matrices[first], matrices[first + 1], matrices[first + 2]};
        const Encoding result = input_encoding(mlp.down);
        if (method_for(mlp.gate) == method_for(mlp.up)) {
            lone_gates.products.emplace_back();
            hidden.add(mlp.gate, method_for(mlp.gate),
                       {.up = packed(mlp.up).weight, .gating = Gating::fused, .result = result});
        } else {
            lone_gates.add(mlp.gate, method_for(mlp.gate));
            hidden.add(mlp.up, method_for(mlp.up), {.gating = Gating::stored, .result = result});
        }
        down.add(mlp.down, method_for(mlp.down));
    }
    lone_gates.upload(device_);
    hidden.upload(device_);
    down.upload(device_);
    return mlp_tables_[matrices] = {lone_gates, hidden, down};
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

/// Ends with the uses listed and in groups.
void Multiplier::route(const op::RouteAndFeed& args, const UseLists& lists, Workspace room) {
    const op::Linear& router = args.router;
    const int rows = args.mlps.input.rows;
    if (router.matrix == nullptr) {
        device_.launch(Kernel::list_uses, {divide_up(rows * lists.choices.uses_of_row, kThreads)},
                       lists);
        return;
    }
    if (method_for(router.matrix).reader != Reader::bf16) {
        run(router);
        launch(device_, args.route, lists);
        return;
    }

    const Weight& weight = packed(router.matrix).weight;
    const auto [kernel, tile] = tilings_.choose(
        Reader::bf16,
        {.rows = rows, .outputs = weight.rows, .inputs = weight.columns, .routes = true},
        tuned_tile(router_shape_of(router), rows));
    const Multiply product = {
        .input = encode(router.input, router.converted, Encoding::bf16, room),
        .rows = rows,
        .sides = {{{weight, rows_of(router.output), address_of(router.bias)}}}};
    device_.launch(kernel, {divide_up(weight.rows, tile.outputs), divide_up(rows, tile.rows)},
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

    if (const ExpertResults unadded = {lists.choices, args.weights, results};
        experts > 0 && leaves_sum) {
        unadded_ = unadded;
    } else if (experts > 0) {
        launch(device_, op::Sum{{&args.output, 1}, args.output}, unadded);
    }
}

}  // namespace halfbyte::gpu
