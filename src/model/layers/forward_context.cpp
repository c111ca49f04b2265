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
    if (weights.streams) {
        mix_streams(*weights.streams);
    }
    converted = {x.converted, next};
    const auto add_parts = [&](RowRange rows, std::span<const Floats> parts,
                               const op::Peers& peers) {
        // A rank without rows still has a part of the other groups' sums.
        if (rows.count > 0 || !peers.group_rows.empty()) {
            backend.run(op::RmsNorm{x.residual.row_range(rows.first, rows.count),
                                    parts,
                                    weights.weight,
                                    config.residual_epsilon(),
                                    x.normed.row_range(rows.first, rows.count),
                                    {x.converted.row_range(rows.first, rows.count), next},
                                    peers});
        }
    };

    if (!take_update(add_parts)) {
        add_parts({0, batch.rows()}, {}, {});
    }
}

bool ForwardContext::take_update(Collectives::UseParts use) {
    const Pending from = std::exchange(pending, Pending::nothing);
    if (from == Pending::attention) {
        collectives.sum_in_group(x.update, use);
    } else if (from == Pending::feed_forward) {
        collectives.sum_over_all(x.all_updates, use);
    }
    return from != Pending::nothing;
}

/// Leaves what the norm is to read in `x.residual`.
void ForwardContext::mix_streams(const NormWeights::Streams& weights) {
    const auto add_parts = [&](RowRange rows, std::span<const Floats> parts,
                               const op::Peers& peers) {
        if (rows.count > 0 || !peers.group_rows.empty()) {
            backend.run(op::Sum{parts, x.summed_update.row_range(rows.first, rows.count), peers});
        }
    };
    if (take_update(add_parts)) {
        enqueue(op::WriteStreams{x.summed_update, x.mixing, streams()});
    }

    const StreamsConfig& settings = *config.streams;
    enqueue(
        op::ReadStreams{.streams = streams(),
                        .projection = weights.projection,
                        .scales = weights.scales,
                        .offsets = weights.offsets,
                        .norm_epsilon = config.norm_epsilon,
                        .epsilon = settings.epsilon,
                        .rounds = settings.rounds,
                        .mixing = weights.projection.rows > settings.count ? x.mixing : Floats{},
                        .output = x.residual});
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
