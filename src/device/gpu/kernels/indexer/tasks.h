#pragma once

// Which keys of which rows a block scores. The host knows neither the rows' lengths nor which are
// of one sequence, so every block works that out, and takes an equal share of all the steps.

#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Some steps of keys, for a group of neighbouring rows of one sequence.
struct ScoreTask {
    int first_place;  // in the chunk
    int rows;
    int first_step;
    int end_step;
};

struct ScoreTasks {
    struct Place {
        int row;
        int first_page;
        int keys;  // none, if it needs no scores
    };

    std::array<Place, kThreads> places;
    std::array<ScoreTask, kThreads> tasks;
    int count;

    std::array<std::uint64_t, kWaves> run_starts;  // a bit for each place
    WaveSlots waves;
};

/// A prompt's last rows have the most work, so they start first.
HALFBYTE_DEVICE int first_place_of_chunk(const ScoreKeys& args) {
    return (divide_up(args.dealt.places, args.chunk) - 1 - block().y) * args.chunk;
}

HALFBYTE_DEVICE ScoreTasks::Place read_own_place(const ScoreKeys& args) {
    const Batch& batch = args.batch;
    const int place = first_place_of_chunk(args) + thread();
    const int dealt = args.dealt.row(args.member, place);
    const int row = lesser(dealt, batch.positions.rows - 1);
    const int keys = load<int>(at(batch.positions, row)) + 1 - batch.first_key;
    const bool is_real = thread() < args.chunk && place < args.dealt.places && row == dealt;
    return {row, load<int>(at(batch.first_pages, row)), is_real && keys > args.top_k ? keys : 0};
}

/// In a run, each row sees all the keys that the one before it sees.
HALFBYTE_DEVICE bool continues_run(int place, const ScoreTasks& shared) {
    if (place == 0 || place == kThreads) {
        return false;
    }
    const ScoreTasks::Place before = shared.places[place - 1];
    const ScoreTasks::Place own = shared.places[place];
    return before.first_page == own.first_page && before.keys > 0 && before.keys <= own.keys;
}

HALFBYTE_DEVICE int start_of_own_run(ScoreTasks& shared) {
    std::uint64_t starts = isa::ballot(!continues_run(thread(), shared));
    if (lane() == 0) {
        shared.run_starts[wave()] = starts;
    }
    barrier();
    int holder = wave();
    for (starts &= ~0ULL >> (63 - lane()); starts == 0;) {
        starts = shared.run_starts[--holder];
    }
    return holder * kLanes + 63 - __builtin_clzll(starts);
}

/// A thread takes a place. Runs are cut into groups, whose last row speaks for them.
HALFBYTE_DEVICE void list_score_tasks(const ScoreKeys& args, int most_rows, ScoreTasks& shared) {
    const ScoreTasks::Place own = read_own_place(args);
    shared.places[thread()] = own;
    if (thread() == 0) {
        shared.count = 0;
    }
    barrier();

    const int rows = (thread() - start_of_own_run(shared)) % most_rows + 1;
    const bool ends_group = rows == most_rows || !continues_run(thread() + 1, shared);
    const int steps = ends_group ? divide_up(own.keys, kStepKeys) : 0;
    const Prefix all = scan_block(steps, shared.waves);

    const int each = all.total / isa::blocks_in_x();
    const int left_over = all.total % isa::blocks_in_x();
    const auto first_step_of = [&](int taker) {
        return taker * each + lesser(taker, left_over) - all.before;
    };
    const int first = greater(first_step_of(block().x), 0);
    const int end = lesser(first_step_of(block().x + 1), steps);
    if (first < end) {
        shared.tasks[isa::count_up(&shared.count, 1)] = {thread() + 1 - rows, rows, first, end};
    }
    barrier();
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
