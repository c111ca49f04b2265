#include <algorithm>
#include <cmath>
#include <map>

#include "device/host/functions.h"
#include "device/host/host_view.h"
#include "device/reference/definitions.h"

namespace halfbyte::reference {
namespace {

int row_width(const Floats& tensor) {
    return tensor.heads * tensor.width;
}

void set_length(std::span<float> vector, float length) {
    const float scale = length / std::sqrt(dot(vector, vector) + op::DeltaRule::kLengthEpsilon);
    for (float& value : vector) {
        value *= scale;
    }
}

class Recurrence {
public:
    Recurrence(const op::DeltaRule& args, const op::Run& run)
        : args_(args),
          run_(run),
          start_(value_at(args.positions, run.first_row)),
          reach_(args.keys.taps.rows - 1),
          state_(run.held > 0 ? copy_of(at(args.matrices, run.state))
                              : Vector(args.matrices.width)) {
        for (int position = std::max(0, run.held - reach_); position < start_; ++position) {
            inputs_[position] = copy_of(at(args.recent, run.state, position % args.recent.heads));
        }
        for (int row = 0; row < run.rows; ++row) {
            inputs_[start_ + row] = inputs_of(run.first_row + row);
        }
    }

    void run() {
        const int settled = start_ + run_.settled;
        const int end = start_ + run_.rows;
        for (int position = run_.held; position <= end; ++position) {
            for (const op::Snapshot& snapshot : run_.snapshots) {
                if (snapshot.position == position && position <= settled) {
                    save(snapshot.state, position, position);
                }
            }
            if (position == settled) {
                save(run_.state, position, end);
            }
            if (position < end) {
                take_in(position);
            }
        }
    }

private:
    Vector inputs_of(int row) const {
        Vector all;
        for (const Floats& part : {args_.queries.input, args_.keys.input, args_.values.input,
                                   args_.decays, args_.strengths}) {
            for (int head = 0; head < part.heads; ++head) {
                std::ranges::copy(at(part, row, head), std::back_inserter(all));
            }
        }
        return all;
    }

    void save(int state, int position, int end) const {
        std::ranges::copy(state_, at(args_.matrices, state).begin());
        for (int kept = std::max(0, position - reach_); kept < end; ++kept) {
            std::ranges::copy(inputs_.at(kept),
                              at(args_.recent, state, kept % args_.recent.heads).begin());
        }
    }

    /// `first` is the part's place among a token's inputs.
    Vector convolve(const op::Convolved& part, int first, int head, int position) const {
        Vector values(part.input.width);
        for (int i = 0; i < part.input.width; ++i) {
            const int column = head * part.input.width + i;
            for (int tap = std::max(0, reach_ - position); tap <= reach_; ++tap) {
                values[i] += at(part.taps, tap)[column] *
                             inputs_.at(position - reach_ + tap)[first + column];
            }
            values[i] = silu(values[i]);
        }
        return values;
    }

    float decay_factor(float decay, int column, int head) const {
        const float x = decay + at(args_.decay_bias, 0)[column];
        const float rate = std::exp(at(args_.log_rates, 0)[head]);
        return std::exp(args_.floor < 0 ? args_.floor * sigmoid(rate * x) : -rate * softplus(x));
    }

    void take_in(int position) {
        const int heads = args_.values.input.heads;
        const int key_width = args_.keys.input.width;
        const int value_width = args_.values.input.width;
        const int first_key = row_width(args_.queries.input);
        const int first_value = 2 * first_key;
        const auto decays =
            std::span(inputs_.at(position)).subspan(first_value + row_width(args_.values.input));
        const auto strengths = decays.subspan(args_.decays.width);

        for (int head = 0; head < heads; ++head) {
            const int key_head = head / (heads / args_.keys.input.heads);
            Vector query = convolve(args_.queries, 0, key_head, position);
            Vector key = convolve(args_.keys, first_key, key_head, position);
            Vector error = convolve(args_.values, first_value, head, position);
            set_length(query, 1 / std::sqrt(static_cast<float>(key_width)));
            set_length(key, 1);

            const auto state_row = [&](int i) {
                return std::span(state_).subspan((head * key_width + i) * value_width, value_width);
            };
            for (int i = 0; i < key_width; ++i) {
                const int column = args_.decays.width == heads ? head : head * key_width + i;
                const float factor = decay_factor(decays[column], column, head);
                for (float& value : state_row(i)) {
                    value *= factor;
                }
                add_scaled(error, -key[i], state_row(i));
            }

            Vector output(value_width);
            for (int i = 0; i < key_width; ++i) {
                add_scaled(state_row(i), key[i] * sigmoid(strengths[head]), error);
                add_scaled(output, query[i], state_row(i));
            }
            if (position >= start_) {
                std::ranges::copy(
                    output, at(args_.output, run_.first_row + position - start_, head).begin());
            }
        }
    }

    const op::DeltaRule& args_;
    const op::Run& run_;
    int start_;
    int reach_;  // of the convolution, into earlier tokens
    Vector state_;
    std::map<int, Vector> inputs_;  // by position
};

}  // namespace

void define(const op::DeltaRule& args) {
    for (int index = 0; index < args.runs.rows; ++index) {
        if (const op::Run& run = value_at(args.runs, index); run.rows > 0) {
            Recurrence(args, run).run();
        }
    }
}

}  // namespace halfbyte::reference
