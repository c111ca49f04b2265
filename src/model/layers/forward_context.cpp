#include "model/layers/forward_context.h"

#include <utility>

namespace halfbyte {

void ForwardContext::keep_first_rows(std::span<const int> group_rows) {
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
    const auto add_parts = [&](int first, std::span<const Floats> parts) {
        const int rows = parts.empty() ? batch.rows() : parts.front().rows;
        enqueue(op::RmsNorm{x.residual.row_range(first, rows),
                            parts,
                            weight,
                            config.residual_epsilon(),
                            x.normed.row_range(first, rows),
                            {x.converted.row_range(first, rows), next}});
    };

    switch (std::exchange(pending, Pending::nothing)) {
        case Pending::nothing:
            add_parts(0, {});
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
    collectives.sum_in_group(x.update, [&](int first, std::span<const Floats> parts) {
        enqueue(op::Sum{parts, output.row_range(first, parts.front().rows)});
    });
}

}  // namespace halfbyte
