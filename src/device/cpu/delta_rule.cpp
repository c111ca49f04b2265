#include "device/cpu/delta_rule.h"

#include <cmath>

#include "device/host/host_view.h"

namespace halfbyte {

void DeltaRuleOp::run(const op::DeltaRule& args) {
    for (const int width : {args.keys.input.width, args.values.input.width}) {
        if (width % kBlock != 0) {
            fail(
                "the CPU kernels take recurrent heads in multiples of {} values, but the model's "
                "have {}",
                kBlock, width);
        }
    }
    args_ = &args;
    list_inputs();

    machine_.workspace.clear();
    for (int index = 0; index < args.runs.rows; ++index) {
        if (const op::Run& run = value_at(args.runs, index); run.rows > 0) {
            add_run({run, value_at(args.positions, run.first_row)});
        }
    }
    finish_wave();
}

void DeltaRuleOp::list_inputs() {
    const int heads = args_->values.input.heads;
    const std::array all = {args_->queries.input, args_->keys.input, args_->values.input,
                            args_->decays.split_heads(heads), args_->strengths.split_heads(heads)};
    for (int part = 0, column = 0; part < kParts; ++part) {
        inputs_[part] = {all[part], column, part < kDecays ? args_->keys.taps.rows - 1 : 0};
        column += all[part].heads * all[part].width;
    }
}

void DeltaRuleOp::add_run(const RunPositions& whole) {
    const int held = whole.run.held;
    const auto are_recent = [&](int first, int end) {
        return first <= end &&
               end - std::max(0, first - inputs_[kKeys].reach) <= args_->recent.heads;
    };
    ensure(held <= whole.settled() && are_recent(held, whole.start) &&
               are_recent(whole.settled(), whole.end()),
           "the inputs that a state has not taken in fit beside it");

    Workspace& workspace = machine_.workspace;
    const int most = std::max<int>(1, kWaveBytes / (sizeof(float) * args_->recent.width));
    for (int first = held; first < whole.end();) {
        // What follows the settled tokens is never stored, so no later wave could go on from it.
        const int end = first + most < whole.settled() ? first + most : whole.end();
        Stretch stretch = {whole, first, end - first};

        std::size_t floats = 0;
        for (const Input& input : inputs_) {
            floats += input.rows.heads * input.room(stretch.count);
        }
        if (first > held || !workspace.fits(sizeof(float) * floats, kWaveBytes)) {
            finish_wave();
        }
        for (int part = 0; part < kParts; ++part) {
            const Input& input = inputs_[part];
            stretch.prepared[part] =
                workspace.take<float>(input.rows.heads * input.room(stretch.count));
        }
        stretches_.push_back(stretch);
        first = end;
    }
}

void DeltaRuleOp::finish_wave() {
    const int stretches = static_cast<int>(stretches_.size());
    const int key_heads = args_->keys.input.heads;
    const int group = args_->values.input.heads / key_heads;

    // Both rounds go in the order of the heads, so a thread mostly reads what it has written.
    const int group_tasks = kValues + group;
    machine_.pool.run(stretches * key_heads * group_tasks, [&](int task, int /*thread*/) {
        const Stretch& stretch = stretches_[task / group_tasks / key_heads];
        const int key_head = task / group_tasks % key_heads;
        if (const int index = task % group_tasks; index < kValues) {
            convolve(stretch, static_cast<Part>(index), key_head);
        } else {
            const int head = key_head * group + index - kValues;
            convolve(stretch, kValues, head);
            prepare_decays(stretch, head);
        }
    });

    const int size = args_->keys.input.width * machine_.kernels.recurrence.strip_width;
    const int strips =
        key_heads * group * args_->keys.input.width * args_->values.input.width / size;
    auto* spares = machine_.workspace.take<float>(machine_.pool.threads() * size);
    machine_.pool.run(stretches * strips, [&](int task, int thread) {
        advance(stretches_[task / strips], task % strips, spares + thread * size);
    });

    stretches_.clear();
    machine_.workspace.clear();
}

float* DeltaRuleOp::prepared(const Stretch& stretch, Part part, int head, int position) const {
    const Input& input = inputs_[part];
    return stretch.prepared[part] + head * input.room(stretch.count) +
           (position - stretch.first) * input.rows.width;
}

std::span<float> DeltaRuleOp::remembered(int state, Part part, int head, int position) const {
    const Input& input = inputs_[part];
    return at(args_->recent, state, position % args_->recent.heads)
        .subspan(input.first_column + head * input.rows.width, input.rows.width);
}

std::span<const float> DeltaRuleOp::input(const RunPositions& whole, Part part, int head,
                                          int position) const {
    return position < whole.start ? remembered(whole.run.state, part, head, position)
                                  : at(inputs_[part].rows, whole.row(position), head);
}

/// Lays a head's inputs end to end, after those that the first one reaches back to. Only this task
/// touches these columns of `recent`, so it may write them once it has read them.
float* DeltaRuleOp::gather(const Stretch& stretch, Part part, int head) const {
    constexpr int kRowsAhead = 8;
    const Input& all = inputs_[part];
    const int end = stretch.first + stretch.count;
    float* tokens = prepared(stretch, part, head, stretch.first);

    const int first = stretch.first - all.reach;
    float* to = std::fill_n(tokens, std::max(0, -first) * all.rows.width, 0.0F);
    for (int position = std::max(0, first); position < end; ++position) {
        if (position + kRowsAhead < end) {
            prefetch(input(stretch.whole, part, head, position + kRowsAhead));
        }
        to = std::copy_n(input(stretch.whole, part, head, position).data(), all.rows.width, to);
    }
    std::fill(to, tokens + all.room(stretch.count), 0.0F);

    if (end == stretch.whole.end()) {
        remember(stretch.whole, part, head);
    }
    return tokens;
}

void DeltaRuleOp::remember(const RunPositions& whole, Part part, int head) const {
    const int reach = inputs_[kKeys].reach;
    const auto copy = [&](int state, int first, int end) {
        for (int position = std::max(0, first); position < end; ++position) {
            std::copy_n(input(whole, part, head, position).data(), inputs_[part].rows.width,
                        remembered(state, part, head, position).data());
        }
    };

    // The snapshots come first, since they may need what the run's own rows replace.
    for (const op::Snapshot& snapshot : whole.run.snapshots) {
        if (whole.makes(snapshot)) {
            copy(snapshot.state, snapshot.position - reach, snapshot.position);
        }
    }
    copy(whole.run.state, std::max(whole.start, whole.settled() - reach), whole.end());
}

void DeltaRuleOp::convolve(const Stretch& stretch, Part part, int head) const {
    const RecurrenceKernels& kernels = machine_.kernels.recurrence;
    const Floats& taps = std::array{&args_->queries, &args_->keys, &args_->values}[part]->taps;
    const int width = inputs_[part].rows.width;

    float* tokens = gather(stretch, part, head);
    kernels.convolve(tokens, stretch.count, width,
                     {&at(taps, 0)[head * width], taps.rows, taps.row_stride});
    if (part != kValues) {
        const float length = part == kKeys ? 1 : 1 / std::sqrt(static_cast<float>(width));
        kernels.set_lengths(tokens, stretch.count, width, length, op::DeltaRule::kLengthEpsilon);
    }
}

void DeltaRuleOp::prepare_decays(const Stretch& stretch, int head) const {
    const Kernels& kernels = machine_.kernels;
    const int width = inputs_[kDecays].rows.width;
    const float* bias = &at(args_->decay_bias, 0)[head * width];

    float* decays = gather(stretch, kDecays, head);
    for (int token = 0; token < stretch.count; ++token) {
        if (width == 1) {
            decays[token] += *bias;
        } else {
            kernels.add_scaled(decays + token * width, 1, bias, width);
        }
    }
    kernels.recurrence.decay_factors(decays, inputs_[kDecays].room(stretch.count),
                                     std::exp(at(args_->log_rates, 0)[head]), args_->floor);
    kernels.recurrence.sigmoids(gather(stretch, kStrengths, head),
                                inputs_[kStrengths].room(stretch.count));
}

StripTokens DeltaRuleOp::tokens_of(const Stretch& stretch, int head, int column, int first,
                                   int end) const {
    const int key_head = head / (args_->values.input.heads / args_->keys.input.heads);
    const int first_written = std::max(first, stretch.whole.start);
    return {.count = end - first,
            .key_width = args_->keys.input.width,
            .value_width = args_->values.input.width,
            .factor_for_each_key = inputs_[kDecays].rows.width > 1,
            .queries = prepared(stretch, kQueries, key_head, first),
            .keys = prepared(stretch, kKeys, key_head, first),
            .values = prepared(stretch, kValues, head, first) + column,
            .factors = prepared(stretch, kDecays, head, first),
            .strengths = prepared(stretch, kStrengths, head, first),
            .output = {at(args_->output, stretch.whole.row(first_written), head).data() + column,
                       std::max(0, end - first_written), args_->output.row_stride}};
}

/// The tokens that are not settled go into `spare`.
void DeltaRuleOp::advance(const Stretch& stretch, int strip, float* spare) const {
    const RecurrenceKernels& kernels = machine_.kernels.recurrence;
    const RunPositions& whole = stretch.whole;
    const int size = args_->keys.input.width * kernels.strip_width;
    const int head = strip * kernels.strip_width / args_->values.input.width;
    const int column = strip * kernels.strip_width % args_->values.input.width;
    const auto strip_of = [&](int state) { return &at(args_->matrices, state)[strip * size]; };

    float* state = strip_of(whole.run.state);
    if (stretch.first == 0) {
        std::fill_n(state, size, 0.0F);
    }
    for (int position = stretch.first, end = position + stretch.count;;) {
        for (const op::Snapshot& snapshot : whole.run.snapshots) {
            if (snapshot.position == position && whole.makes(snapshot)) {
                std::copy_n(state, size, strip_of(snapshot.state));
            }
        }
        if (position == end) {
            return;
        }
        const int stop = std::min(end, whole.stop_after(position));
        kernels.advance_strip(tokens_of(stretch, head, column, position, stop), state,
                              position < whole.settled() ? state : spare);
        position = stop;
    }
}

}  // namespace halfbyte
