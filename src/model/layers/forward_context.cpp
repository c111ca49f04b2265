#include "model/layers/forward_context.h"

#include <utility>

namespace halfbyte {

void ForwardContext::keep_first_rows(std::span<const int> group_rows) {
    ensure(!padding, "a padded pass keeps all its rows");
    const int rows = group_rows[collectives.shard().attention_group()];
    collectives = collectives.with_rows(group_rows);
    batch.positions = batch.positions.first_rows(rows);
    x = x.first_rows(rows, collectives.all_rows(rows));
}

void ForwardContext::embed(const Matrix* table, const Ints& tokens, const Floats& output) {
    const TokenId first_token = collectives.shard().attention().index * table->rows;
    sum_in_group(output, [&](const Floats& part) {
        enqueue(op::Embed{table, tokens, part, first_token, config.embedding_scale()});
    });
}

void ForwardContext::find_angles(const Floats& frequencies) {
    enqueue(op::RopeAngles{batch.positions, frequencies, config.rope.magnitude, x.angles});
}

void ForwardContext::add_and_norm(const Floats& weight, const Matrix* next) {
    converted = {x.converted, next};
    const auto add_parts = [&](RowRange rows, std::span<const Floats> parts,
                               const op::Peers& peers) {
        // A rank without rows still has a part of the other groups' sums.
        if (rows.count > 0 || !peers.group_rows.empty()) {
            backend.run(op::RmsNorm{x.residual.row_range(rows.first, rows.count),
                                    parts,
                                    weight,
                                    config.residual_epsilon(),
                                    x.normed.row_range(rows.first, rows.count),
                                    {x.converted.row_range(rows.first, rows.count), next},
                                    peers});
        }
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
