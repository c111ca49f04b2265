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
            finish(row, sum_messages());
        }
    }

    /// Each rank adds up a slice of the columns, and sends that on. A message then has room for the
    /// slices of several rows.
    HALFBYTE_DEVICE void run_two_rounds() {
        const int slice = args_.slice;
        const int owner = thread() / slice;
        const int place = thread() % slice;
        const int at_once = args_.rows_at_once;

        for (int first = block().x * at_once; first < args_.most_rows;
             first += isa::blocks_in_x() * at_once) {
            for (int i = 0; i < isa::afresh(at_once); ++i) {
                send_parts(first + i, [&](int group, Words part) {
                    store(mail_.to(group * args_.group_size + owner) + i * slice + place, part);
                });
            }
            mail_.meet();
            if (thread() < isa::afresh(at_once) * slice) {
                send_to_group(own_group(), sum_messages());
            }
            mail_.meet();
            for (int i = 0; i < isa::afresh(at_once); ++i) {
                const int member = lesser(owner, args_.group_size - 1);
                const Words* sums = mail_.from(own_group() * args_.group_size + member);
                finish(first + i, load<Words>(sums + i * slice + place));
            }
        }
    }

private:
    HALFBYTE_DEVICE int own_group() const { return isa::afresh(args_.own_group); }

    HALFBYTE_DEVICE bool has_row(int group, int row) const {
        return args_.first_rows[group] + row < args_.first_rows[group + 1];
    }

    /// Calls `send(group, piece)` for each group that has such a row.
    template <class Send>
    HALFBYTE_DEVICE void send_parts(int row, const Send& send) const {
        const int column = thread() * kPiece;
        for (int group = 0; group < isa::afresh(args_.groups); ++group) {
            const ReduceAndNormalize& args = reread(args_);
            if (has_row(group, row) && column < args.norm.width) {
                const int place = args.first_rows[group] + row;
                send(group, narrow(args.experts.results.data != nullptr
                                       ? add_experts(args.experts, place, column)
                                       : read_piece(args.part, place, 0, column)));
            }
        }
    }

    HALFBYTE_DEVICE void send_to_group(int group, Words piece) const {
        for (int member = 0; member < isa::afresh(args_.group_size); ++member) {
            store(mail_.to(group * args_.group_size + member) + thread(), piece);
        }
    }

    HALFBYTE_DEVICE Words sum_messages() const {
        const auto read = [&](int member) { return load<Words>(mail_.from(member) + thread()); };
        return narrow(add_bf16(isa::afresh(args_.peers.count), read));
    }

    /// As `rms_norm` does, bit for bit.
    HALFBYTE_DEVICE void finish(int row, Words sum) const {
        if (!has_row(own_group(), row)) {
            return;
        }
        const Normalize& norm = reread(args_.norm);
        const int column = thread() * kPiece;
        Piece values = {};
        if (column < norm.width) {
            values = norm.weight != nullptr ? read_piece(norm.input, row, 0, column) : Piece{};
            add_to(values, widen_bf16(sum));
            write_wide_piece(norm.input, row, 0, column, values);
        }
        if (norm.weight != nullptr) {
            float squares = 0;
            add_squares(squares, values);
            write_normed(norm, row, 0, column, values, find_scale(norm, squares, shared_));
        }
    }

    const ReduceAndNormalize& args_;
    WaveSlots& shared_;
    Mailbox mail_;
};

HALFBYTE_DEVICE void reduce_norm(const ReduceAndNormalize& args, NormShared& shared) {
    Reducer(args, shared).run_one_round();
}

HALFBYTE_DEVICE void scatter_reduce_norm(const ReduceAndNormalize& args, NormShared& shared) {
    Reducer(args, shared).run_two_rounds();
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
