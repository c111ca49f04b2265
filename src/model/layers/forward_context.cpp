#include "model/layers/forward_context.h"

#include <algorithm>
#include <utility>

namespace halfbyte {

void ForwardContext::keep_first_rows(std::span<const int> group_rows) {
    ensure(!padding, "a padded pass keeps all its rows");
    const int rows = group_rows[collectives.shard().attention_group()];
    collectives = collectives.with_rows(group_rows);
    batch = batch.row_range(0, rows);
    tokens = tokens.first_rows(rows);
    x = x.first_rows(rows, collectives.all_rows(rows));
}

void ForwardContext::embed(const Matrix* table, const Floats& output) {
    const TokenId first_token = collectives.shard().attention().index * table->rows;
    sum_in_group(output, [&](const Floats& part) {
        enqueue(op::Embed{table, tokens, part, first_token, config.embedding_scale()});
    });
}

void ForwardContext::find_positions(std::span<const LayerConfig> layers, const Floats& frequencies,
                                    const Floats& pooling_frequencies) {
    if (frequencies) {
        enqueue(op::RopeAngles{batch.positions, frequencies, config.rope.magnitude, x.angles});
    }

    const auto find_pooling_angles = [&](const Ints& positions, const Floats& angles) {
        if (pooling_frequencies) {
            enqueue(op::RopeAngles{positions, pooling_frequencies,
                                   config.compressed->pooling_rope.magnitude, angles});
        }
    };
    if (std::ranges::any_of(layers, &LayerConfig::pool)) {
        find_pooling_angles(batch.positions, x.pooling_angles);
    }
    for (const Activations::Entries& each : x.entries) {
        if (each.ratio > 0 && std::ranges::count(layers, each.ratio, &LayerConfig::pool) > 0) {
            enqueue(locate(each));
            find_pooling_angles(each.starts, each.angles);
        }
    }
}

Batch ForwardContext::batch_in(const WindowPages& pages) const {
    Batch other = batch;
    if (pages.tables) {
        other.page_tables = pages.tables;
        other.page_size = pages.page_size;
    }
    return other;
}

const Activations::Entries& ForwardContext::entries(int ratio) const {
    return *std::ranges::find(x.entries, ratio, &Activations::Entries::ratio);
}

op::LocateEntries ForwardContext::locate(const Activations::Entries& entries) const {
    return {batch, entries.ratio, entries.last, entries.read_only, entries.starts};
}

void ForwardContext::add_and_norm(const NormWeights& weights, const Matrix* next) {
    converted = {x.converted, next};
    const auto add_parts = [&](RowRange rows, std::span<const Floats> parts,
                               const op::Peers& peers) {
        // A rank without rows still has a part of the other groups' sums.
        if (rows.count == 0 && peers.group_rows.empty()) {
            return;
        }
        if (weights.streams) {
            pass_streams(rows, weights, {.parts = parts, .peers = peers});
            return;
        }
        op::RmsNorm norm = norm_of(rows, weights.weight);
        norm.addends = parts;
        norm.peers = peers;
        backend.run(norm);
    };

    switch (std::exchange(pending, Pending::nothing)) {
        case Pending::nothing:
            add_parts({0, batch.rows()}, {}, {});
            break;
        case Pending::attention:
            collectives.sum_in_group(x.update, add_parts);
            break;
        case Pending::feed_forward:
            collectives.sum_over_all(x.all_updates, add_parts);
            break;
    }
}

op::RmsNorm ForwardContext::norm_of(RowRange rows, const Floats& weight) const {
    return {.input = x.residual.row_range(rows.first, rows.count),
            .weight = weight,
            .epsilon = config.residual_epsilon(),
            .output = x.normed.row_range(rows.first, rows.count),
            .converted = {x.converted.row_range(rows.first, rows.count), converted.like}};
}

void ForwardContext::pass_streams(RowRange rows, const NormWeights& weights, op::Sum update) {
    const StreamsConfig& settings = *config.streams;
    const NormWeights::Streams& reading = *weights.streams;
    const op::WriteStreams write = {x.summed_update, x.mixing, streams()};
    const op::ReadStreams read = {
        .streams = streams(),
        .projection = reading.projection,
        .scales = reading.scales,
        .offsets = reading.offsets,
        .norm_epsilon = config.norm_epsilon,
        .epsilon = settings.epsilon,
        .rounds = settings.rounds,
        .mixing = reading.projection.rows > settings.count ? x.mixing : Floats{},
        .output = x.residual};

    update.output = x.summed_update.row_range(rows.first, rows.count);
    backend.run(op::PassStreams{update, write.row_range(rows.first, rows.count),
                                read.row_range(rows.first, rows.count),
                                norm_of(rows, weights.weight)});
}

void ForwardContext::sum_in_group(const Floats& output,
                                  FunctionRef<void(const Floats&)> make_part) {
    if (collectives.shard().attention().count == 1) {
        make_part(output);
        return;
    }
    make_part(x.update);
    const auto add = [&](RowRange rows, std::span<const Floats> parts, const op::Peers& peers) {
        enqueue(op::Sum{parts, output.row_range(rows.first, rows.count), peers});
    };
    collectives.sum_in_group(x.update, add);
}

op::Linear ForwardContext::linear(const Floats& input, const Projection& projection,
                                  const Floats& output) const {
    if (projection.matrix == nullptr || output.rows == 0) {
        return {};
    }
    op::Linear args = {input.first_rows(output.rows), projection.matrix, projection.bias, output};
    if (input.memory == x.normed.memory) {
        args.converted = {converted.room.first_rows(output.rows), converted.like};
    }
    return args;
}

Floats ForwardContext::as_input_of(Floats room, const Matrix* matrix, const Matrix* other) const {
    const Encoding wanted = backend.input_format(matrix);
    if (room.format == Encoding::bf16 &&
        (other == nullptr || backend.input_format(other) == wanted)) {
        room.format = wanted;
    }
    return room;
}

}  // namespace halfbyte
