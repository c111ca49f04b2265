#pragma once

// The all-reduce and the norm in one kernel. Ranks send BF16, add in float32 in rank order, and
// round the sum to BF16, so one round and two give the same bits.

#include "device/gpu/kernels/mailbox.h"
#include "device/gpu/kernels/norm.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A thread takes a piece of each row.
class Reducer {
public:
    HALFBYTE_DEVICE Reducer(const ReduceAndNormalize& args, WaveSlots& shared)
        : args_(args), shared_(shared), mail_(args.peers) {}

    /// Each rank sends a whole row to every other.
    HALFBYTE_DEVICE void run_one_round() {
        for (int row = block().x; row < args_.most_rows; row += isa::blocks_in_x()) {
            send_parts(row, [&](int group, Words part) { send_to_group(group, part); });
            mail_.meet();
            finish(row, [&](int /*column*/) { return widen_bf16(sum_messages()); });
        }
    }

    /// Each rank adds up a slice of the columns, and sends that on. A message then has room for the
    /// slices of several rows.
    HALFBYTE_DEVICE void run_two_rounds() {
        const int slice = divide_up(args_.norm.width / kPiece, args_.group_size);
        const int owner = thread() / slice;
        const int place = thread() % slice;
        const int at_once = args_.rows_at_once;

        for (int first = block().x * at_once; first < args_.most_rows;
             first += isa::blocks_in_x() * at_once) {
            for (int i = 0; i < at_once; ++i) {
                send_parts(first + i, [&](int group, Words part) {
                    store(mail_.to(group * args_.group_size + owner) + i * slice + place, part);
                });
            }
            mail_.meet();
            if (thread() < at_once * slice) {
                send_to_group(own_group(), sum_messages());
            }
            mail_.meet();
            for (int i = 0; i < at_once; ++i) {
                finish(first + i, [&](int /*column*/) {
                    const Words* sums = mail_.from(own_group() * args_.group_size + owner);
                    return widen_bf16(load<Words>(sums + i * slice + place));
                });
            }
        }
    }

private:
    HALFBYTE_DEVICE int own_group() const { return mail_.own_member() / args_.group_size; }

    HALFBYTE_DEVICE bool has_row(int group, int row) const {
        return args_.first_rows[group] + row < args_.first_rows[group + 1];
    }

    /// Calls `send(group, piece)` for each group that has such a row.
    template <class Send>
    HALFBYTE_DEVICE void send_parts(int row, const Send& send) const {
        const int column = thread() * kPiece;
        for (int group = 0; group * args_.group_size < args_.peers.count; ++group) {
            if (has_row(group, row) && column < args_.norm.width) {
                const int place = args_.first_rows[group] + row;
                send(group, narrow(args_.experts.results.data != nullptr
                                       ? add_experts(args_.experts, place, column)
                                       : read_piece(args_.part, place, 0, column)));
            }
        }
    }

    HALFBYTE_DEVICE void send_to_group(int group, Words piece) const {
        for (int member = 0; member < args_.group_size; ++member) {
            store(mail_.to(group * args_.group_size + member) + thread(), piece);
        }
    }

    HALFBYTE_DEVICE Words sum_messages() const {
        const auto read = [&](int member) { return load<Words>(mail_.from(member) + thread()); };
        return narrow(add_bf16(args_.peers.count, read));
    }

    template <class Sum>
    HALFBYTE_DEVICE void finish(int row, const Sum& sum) const {
        if (has_row(own_group(), row)) {
            normalize_row(args_.norm, row, 0, true, sum, shared_);
        }
    }

    const ReduceAndNormalize& args_;
    WaveSlots& shared_;
    Mailbox mail_;
};

HALFBYTE_DEVICE void reduce_norm(const ReduceAndNormalize& args, NormShared& shared) {
    Reducer reducer(args, shared);
    if (args.rows_at_once == 0) {
        reducer.run_one_round();
    } else {
        reducer.run_two_rounds();
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
