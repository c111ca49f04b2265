#include "device/gpu/multiplier.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

/// Float32 results may have any width.
Rows results_in(const Floats& output) {
    return output.format == Encoding::f32 ? rows_of(output) : in_pieces(output);
}

bool have_one_input(const op::Linear& one, const op::Linear& other) {
    return rows_of(one.input).data == rows_of(other.input).data &&
           one.input.rows == other.input.rows && one.input.width == other.input.width;
}

int outputs_of(std::span<const op::Linear> parts) {
    return std::accumulate(parts.begin(), parts.end(), 0,
                           [](int sum, const op::Linear& part) { return sum + part.matrix->rows; });
}

}  // namespace

Multiplier::Multiplier(Device& device, ActivationFormat activations, KernelChoices& choices)
    : device_(device), activations_(activations), choices_(choices), tilings_(device.info()) {
    choices.most_rows = kRowBuckets.back();
}

void Multiplier::bar(const KernelSet& kernels) {
    tilings_ = Tilings(device_.info(), kernels);
    choices_.clear();
}

Method Multiplier::method_for(const Matrix* matrix) const {
    return method_of(packed(matrix), activations_, device_.info().chip);
}

std::vector<Tile> Multiplier::tiles_for(const OpShape& shape) const {
    const std::vector<Tile> tiles =
        tilings_.tiles_of(usual_method(shape, activations_, device_.info().chip).reader,
                          shape.op == OpShape::Op::router);
    return tiles.size() > 1 ? tiles : std::vector<Tile>{};
}

std::optional<Tile> Multiplier::tuned_tile(const OpShape& shape, int rows) {
    const int variant = choices_.find(shape, rows);
    return variant == 0 ? std::nullopt : std::optional(tiles_for(shape).at(variant - 1));
}

void Multiplier::Table::add(const Matrix* matrix, Method method, Product product) {
    product.weight = packed(matrix).weight;
    product.reader = method.reader;
    products.push_back(product);
    methods.insert(method);
    outputs = std::max(outputs, product.weight.rows);
    inputs = std::max(inputs, product.weight.columns);
    least_outputs = std::max(least_outputs, least_outputs_for(product.result) *
                                                (product.gating == Gating::fused ? 2 : 1));
}

void Multiplier::Table::upload(Device& device) {
    on_device =
        reinterpret_cast<const Product*>(device.constant(std::as_bytes(std::span(products))));
}

bool Multiplier::Table::has_guest() const {
    const Reader first = products.front().reader;
    return first != Reader::bf16 && first != Reader::none && methods.contains({Reader::bf16});
}

const Multiplier::Table& Multiplier::table_for(std::span<const Matrix* const> heads) {
    const auto [entry, is_new] = head_tables_.try_emplace({heads.begin(), heads.end()});
    if (is_new) {
        for (const Matrix* matrix : heads) {
            entry->second.add(matrix, method_of_head(packed(matrix), device_.info().chip));
        }
        entry->second.upload(device_);
    }
    return entry->second;
}

Rows Multiplier::encode(const Floats& input, const op::Converted& converted, Encoding encoding,
                        Workspace room) {
    ensure(unadded_.results.data == nullptr, "a feed-forward that feeds a norm is followed by it");
    if (input.format == encoding) {
        return in_pieces(input);
    }
    if (converted.like != nullptr && input_encoding(converted.like) == encoding) {
        Rows rows = in_pieces(converted.room);
        rows.encoding = encoding;
        return rows;
    }
    const int width = input.heads * input.width;
    const Rows rows = {room.take<std::byte>(input.rows * encoded_row_bytes(width)),
                       encoded_row_bytes(width), input.width, width, encoding};
    device_.launch(Kernel::encode, {input.rows, divide_up(width, kThreads * kPiece)},
                   Encode{in_pieces(input), input.width, rows});
    return rows;
}

void Multiplier::run(const op::Embed& args) {
    const PackedWeight& table = packed(args.table);
    device_.launch(Kernel::embed, {args.tokens.rows},
                   EmbedRows{table.weight, table.reader, args.tokens, in_pieces(args.output),
                             args.first_token, args.scale});
}

Rows Multiplier::encoded_output(const op::RmsNorm& args) const {
    Rows encoded;
    if (const Matrix* next = args.converted.like;
        next != nullptr && input_encoding(next) != args.output.format) {
        encoded = in_pieces(args.converted.room);
        encoded.encoding = input_encoding(next);
    }
    return encoded;
}

void Multiplier::run(const op::RmsNorm& args) {
    launch(device_, args, encoded_output(args), std::exchange(unadded_, {}));
}

void Multiplier::run(const op::PassStreams& args) {
    launch(device_, args, encoded_output(args.norm), std::exchange(unadded_, {}));
}

void Multiplier::run(const op::Linear& args) {
    multiply_side_by_side({&args, 1});
}

void Multiplier::run(const op::Linears& args) {
    std::vector<op::Linear> parts;
    for_each_part(args, [&](const AnyOp& part) { parts.push_back(std::get<op::Linear>(part)); });

    for (auto first = parts.begin(); first != parts.end();) {
        const auto gather = [&](auto from, Method method) {
            return std::stable_partition(from, parts.end(), [&](const op::Linear& other) {
                return have_one_input(*first, other) && method_for(other.matrix) == method;
            });
        };
        const auto end = gather(first + 1, method_for(first->matrix));
        auto guests_end = gather(end, {Reader::bf16});

        // A guest's input is never encoded, and one larger than its host is worth a tile of its
        // own.
        if (first->input.format != Encoding::bf16 ||
            outputs_of({end, guests_end}) > outputs_of({first, end})) {
            guests_end = end;
        }
        first = multiply_side_by_side({first, end}, {end, guests_end}) ? guests_end : end;
    }
}

bool Multiplier::multiply_side_by_side(std::span<const op::Linear> parts,
                                       std::span<const op::Linear> guests) {
    const op::Linear& lead = parts.front();
    const Method method = method_for(lead.matrix);
    OpShape shape = shape_of(lead);
    shape.outputs = outputs_of(parts);
    const std::optional<Tile> tuned = tuned_tile(shape, lead.input.rows);
    const int most =
        device_.workspace().rows_that_fit(lead.input.rows, encoded_row_bytes(shape.inputs));

    std::vector<op::Linear> sides(parts.begin(), parts.end());
    sides.insert(sides.end(), guests.begin(), guests.end());
    ProductSize size = {.rows = most,
                        .outputs = outputs_of(sides),
                        .inputs = shape.inputs,
                        .has_guest = !guests.empty()};
    for (const op::Linear& side : sides) {
        size.least_outputs = std::max(size.least_outputs, least_outputs_for(side.output.format));
    }
    const auto [kernel, tile] = tilings_.choose(method.reader, size, tuned);
    const bool takes_guests = size.has_guest && tile.takes_guest;
    sides.resize(takes_guests ? sides.size() : parts.size());

    for (int first = 0; first < lead.input.rows; first += most) {
        const int rows = std::min(most, lead.input.rows - first);
        const Floats input = lead.input.row_range(first, rows);
        Multiply all = {.input = encode(input, converted_rows(lead.converted, first, rows),
                                        method.input, device_.workspace()),
                        .rows = rows,
                        .side_count = 0,
                        .guest_input = takes_guests ? in_pieces(input) : Rows{}};
        int blocks = 0;
        for (const op::Linear& side : sides) {
            all.sides.at(all.side_count++) = {
                packed(side.matrix).weight, results_in(side.output.row_range(first, rows)),
                address_of(side.bias), blocks, method_for(side.matrix) != method};
            blocks += divide_up(side.matrix->rows, tile.outputs);
        }
        device_.launch(kernel, {blocks, divide_up(rows, tile.rows)}, all);
    }
    return takes_guests;
}

// Some stand for a product of two weights, so their inputs are never rounded to an MX format.
void Multiplier::run(const op::HeadLinear& args) {
    const Table& table = table_for(args.matrices);
    const std::optional<Tile> tuned = tuned_tile(shape_of(args), args.input.rows);
    const int most = device_.workspace().rows_that_fit(
        args.input.rows, encoded_row_bytes(args.input.heads * args.input.width));

    for (int first = 0; first < args.input.rows; first += most) {
        const int rows = std::min(most, args.input.rows - first);
        const ProductSize size = {rows, table.outputs, table.inputs, args.input.heads,
                                  least_outputs_for(args.output.format)};
        const Multiply all = {
            .input =
                encode(args.input.row_range(first, rows), {}, Encoding::bf16, device_.workspace()),
            .rows = rows,
            .sides = {{{.output = results_in(args.output.row_range(first, rows))}}},
            .products = table.on_device};
        for (const Method& method : table.methods) {
            const auto [kernel, tile] = tilings_.choose(method.reader, size, tuned);
            device_.launch(
                kernel,
                {divide_up(size.outputs, tile.outputs), divide_up(rows, tile.rows), size.matrices},
                all);
        }
    }
}

}  // namespace halfbyte::gpu
