#include "device/gpu/multiplier.h"

#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

/// No encoding of activations is longer than BF16.
constexpr std::int64_t encoded_row_bytes(int width) {
    return encoded_value_bytes(Encoding::bf16, width);
}

op::Converted converted_rows(const op::Converted& converted, int first, int count) {
    return converted.like == nullptr
               ? op::Converted{}
               : op::Converted{converted.room.row_range(first, count), converted.like};
}

int uses_of_row(const op::FeedForward& args) {
    return (args.experts.empty() ? 0 : args.chosen.width) + (args.shared != nullptr ? 1 : 0);
}

}  // namespace

Multiplier::Method Multiplier::method_for(const Matrix* matrix) const {
    const Reader reader = packed(matrix).reader;
    if (reader != Reader::mxfp4 || activations_ == ActivationFormat::bf16) {
        return {reader, Encoding::bf16};
    }
    if (activations_ == ActivationFormat::fp8) {
        return {Reader::mxfp4_by_fp8, Encoding::mxfp8};
    }
    return has_fp4_instruction(device_.info().chip) ? Method{Reader::mxfp4_by_fp4, Encoding::mxfp4}
                                                    : Method{reader, Encoding::mxfp4_in_bf16};
}

void Multiplier::Table::add(const Matrix* matrix, Method method, Product product) {
    product.weight = packed(matrix).weight;
    product.reader = method.reader;
    products.push_back(product);
    methods.insert(method);
    outputs = std::max(outputs, product.weight.rows);
    inputs = std::max(inputs, product.weight.columns);
}

void Multiplier::Table::upload(Device& device) {
    on_device =
        reinterpret_cast<const Product*>(device.constant(std::as_bytes(std::span(products))));
}

const Multiplier::Table& Multiplier::table_for(std::span<const Matrix* const> heads) {
    const auto [entry, is_new] = head_tables_.try_emplace({heads.begin(), heads.end()});
    if (is_new) {
        for (const Matrix* matrix : heads) {
            entry->second.add(matrix, {packed(matrix).reader});
        }
        entry->second.upload(device_);
    }
    return entry->second;
}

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
        down.add(mlp.down, method_for(mlp.down),
                 {.result = args.experts.empty() ? Encoding::f32 : Encoding::bf16});
    }
    lone_gates.upload(device_);
    hidden.upload(device_);
    down.upload(device_);
    return mlp_tables_[matrices] = {lone_gates, hidden, down};
}

Rows Multiplier::encode(const Floats& input, const op::Converted& converted, Encoding encoding,
                        std::byte* room) {
    if (converted.like != nullptr && input_encoding(converted.like) == encoding) {
        return byte_rows(converted.room);
    }
    const int width = input.heads * input.width;
    const Rows rows = {room, encoded_row_bytes(width), encoded_row_bytes(input.width)};
    device_.launch(Kernel::encode, {input.rows, divide_up(width, kThreads * kPiece)},
                   Encode{in_pieces(input), encoding, rows});
    return rows;
}

void Multiplier::run(const op::Linear& args, int tiling) {
    const Weight& weight = packed(args.matrix).weight;
    const Method method = method_for(args.matrix);
    const std::size_t row_bytes = encoded_row_bytes(weight.columns);
    const int most = device_.workspace().rows_that_fit(args.input.rows, row_bytes);

    for (int first = 0; first < args.input.rows; first += most) {
        const int rows = std::min(most, args.input.rows - first);
        const ProductSize size = {rows, weight.rows, weight.columns};
        Workspace room = device_.workspace();
        const Rows input =
            encode(args.input.row_range(first, rows), converted_rows(args.converted, first, rows),
                   method.input, room.take<std::byte>(rows * row_bytes));
        launch_products(device_,
                        {.lone = {.weight = weight, .reader = method.reader},
                         .reader = method.reader,
                         .rows = rows,
                         .input = input,
                         .output = byte_rows(args.output.row_range(first, rows)),
                         .bias = address_of(args.bias)},
                        choose_tiling(tiling, size, device_.info()), size, 0, room);
    }
}

// These stand for a product of two weights, so their inputs are never rounded to an MX format.
void Multiplier::run(const op::HeadLinear& args, int tiling) {
    const Table& table = table_for(args.matrices);
    const std::size_t row_bytes = encoded_row_bytes(args.input.heads * args.input.width);
    const int most = device_.workspace().rows_that_fit(args.input.rows, row_bytes);

    for (int first = 0; first < args.input.rows; first += most) {
        const int rows = std::min(most, args.input.rows - first);
        const ProductSize size = {rows, table.outputs, table.inputs, args.input.heads};
        Workspace room = device_.workspace();
        const Rows input = encode(args.input.row_range(first, rows), {}, Encoding::bf16,
                                  room.take<std::byte>(rows * row_bytes));
        for (const Method& method : table.methods) {
            launch_products(device_,
                            {.products = table.on_device,
                             .reader = method.reader,
                             .rows = rows,
                             .input = input,
                             .output = byte_rows(args.output.row_range(first, rows))},
                            choose_tiling(tiling, size, device_.info()), size, 0, room);
        }
    }
}

void Multiplier::run(const op::FeedForward& args, int tiling) {
    const MlpTables& tables = tables_for(args);
    const std::size_t use_bytes = sizeof(int) + sizeof(UseGroup) +
                                  sizeof(float) * tables.lone_gates.outputs +
                                  encoded_row_bytes(tables.hidden.outputs + args.output.width);
    const int most = device_.workspace().rows_that_fit(
        args.input.rows, encoded_row_bytes(args.input.width) + uses_of_row(args) * use_bytes);

    for (int first = 0; first < args.input.rows; first += most) {
        const int rows = std::min(most, args.input.rows - first);
        op::FeedForward some = args;
        some.input = args.input.row_range(first, rows);
        some.output = args.output.row_range(first, rows);
        some.converted = converted_rows(args.converted, first, rows);
        if (!args.experts.empty()) {
            some.chosen = args.chosen.row_range(first, rows);
            some.weights = args.weights.row_range(first, rows);
        }
        feed_forward(some, tables, tiling);
    }
}

void Multiplier::feed_forward(const op::FeedForward& args, const MlpTables& tables, int tiling) {
    const int experts = static_cast<int>(args.experts.size());
    const int rows = args.input.rows;
    const int uses = rows * uses_of_row(args);
    const int rows_of_expert =
        experts > 0 ? rows * args.chosen.width / (experts * args.expert_sets) : rows;

    // Where half the experts would overflow a block of 16 rows, the larger one is the better.
    const int expected_rows = experts > 0 ? 2 * rows_of_expert : rows;
    const auto size_of = [&](const Table& table, int matrices_side_by_side = 1) {
        return ProductSize{std::max(expected_rows, 1), matrices_side_by_side * table.outputs,
                           table.inputs, std::min(uses, experts + 1)};
    };
    const Tiling second = choose_tiling(tiling, size_of(tables.down), device_.info());
    Tiling first = choose_tiling(tiling, size_of(tables.hidden, 2), device_.info());
    first.tiles = std::max(first.tiles, kMostSplitTiles);  // a whole MX block of gates and of ups

    Workspace room = device_.workspace();
    const auto take_rows = [&](std::int64_t bytes) {
        return Rows{room.take<std::byte>(uses * bytes), bytes};
    };
    std::byte* input_room = room.take<std::byte>(rows * encoded_row_bytes(args.input.width));
    const Rows gates = take_rows(std::int64_t{sizeof(float)} * tables.lone_gates.outputs);
    const Rows hidden = take_rows(encoded_row_bytes(tables.hidden.outputs));
    const Rows results =
        experts > 0 ? take_rows(encoded_row_bytes(args.output.width)) : byte_rows(args.output);

    SortUses sorted;
    if (experts > 0) {
        const int most_groups = std::min(uses, uses / first.rows + experts + 1);
        sorted = {.chosen = args.chosen,
                  .first_expert = args.first_expert(),
                  .experts = experts,
                  .uses_of_row = uses_of_row(args),
                  .group_size = first.rows,
                  .most_groups = most_groups,
                  .groups = room.take<UseGroup>(most_groups),
                  .uses = room.take<int>(uses)};
        device_.launch(Kernel::sort_uses, {}, sorted);
    }

    Multiply stage = {.rows = rows,
                      .groups = sorted.groups,
                      .uses = sorted.uses,
                      .uses_of_input = uses_of_row(args),
                      .gates = gates};
    const auto run_on_input = [&](const Table& table, const Rows& output, const ProductSize& size) {
        stage.products = table.on_device;
        stage.output = output;
        for (const Method& method : table.methods) {
            stage.reader = method.reader;
            stage.input = encode(args.input, args.converted, method.input, input_room);
            launch_products(device_, stage, first, size, sorted.most_groups, room);
        }
    };
    run_on_input(tables.lone_gates, gates, size_of(tables.lone_gates));
    run_on_input(tables.hidden, hidden, size_of(tables.hidden, 2));

    stage.products = tables.down.on_device;
    stage.uses_of_input = 1;
    stage.blocks_of_group = divide_up(first.rows, second.rows);
    stage.input = hidden;
    stage.output = results;
    for (const Method& method : tables.down.methods) {
        stage.reader = method.reader;
        launch_products(device_, stage, second, size_of(tables.down), sorted.most_groups, room);
    }
    if (experts > 0) {
        device_.launch(Kernel::add_experts, {rows, divide_up(args.output.width, kThreads * kPiece)},
                       AddExperts{sorted, args.weights, results, in_pieces(args.output)});
    }
}

}  // namespace halfbyte::gpu
