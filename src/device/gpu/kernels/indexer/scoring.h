#pragma once

// The indexer's score of every key that a row sees.
//
// A block keeps the queries of a group of rows in shared memory. Its waves stream keys into their
// registers, widen each once, and multiply it by all those rows, so no barrier comes between steps.
// FP8 codes are multiplied as they are, which is exact, and their scale is applied to the score.

#include "device/gpu/kernels/indexer/key_stream.h"
#include "device/gpu/kernels/indexer/queries.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE Score ordered_score(float score) {
    const auto bits = std::bit_cast<std::int32_t>(score + 0.0F);  // the sum turns -0 into 0
    return greater<Score>(bits ^ ((bits >> 31) | 0x80000000), 1);
}

template <bool kFp8>
class Scorer {
public:
    struct Shared {
        static constexpr int kResidentBlocks = QuerySlabs::resident_blocks(kFp8);

        QuerySlabs slabs;
        ScoreTasks tasks;
    };

    static HALFBYTE_DEVICE void score(const ScoreKeys& args, Shared& shared) {
        list_score_tasks(args, QuerySlabs::kCount / slabs_in_row(args), shared.tasks);
        for (int i = 0; i < isa::same_in_wave(shared.tasks.count); ++i) {
            const ScoreTask task = shared.tasks.tasks[i];
            run(reread(args),
                {isa::same_in_wave(task.first_place), isa::same_in_wave(task.rows),
                 isa::same_in_wave(task.first_step), isa::same_in_wave(task.end_step)},
                shared);
            barrier();  // before the next task's queries replace these
        }
    }

private:
    static HALFBYTE_DEVICE void run(const ScoreKeys& args, ScoreTask task, Shared& shared) {
        const ScoreTasks::Place last = shared.tasks.places[task.first_place + task.rows - 1];
        const int first_key = (task.first_step + wave() / kStepWaves) * kStepKeys;
        const int end_key = isa::same_in_wave(lesser(task.end_step * kStepKeys, last.keys));
        KeyStream<kFp8> stream(args, isa::same_in_wave(last.first_page), first_key, end_key);
        stage_index_queries(args, &shared.tasks.places[task.first_place], task.rows, shared.slabs);

        Score* scores = at(args.scores, first_place_of_chunk(args) + task.first_place);
        for (int key = first_key; key < end_key; key += KeyStream<kFp8>::kStride) {
            const auto step = stream.next();
            shared.slabs.score(step.keys, task.rows, slabs_in_row(args), [&](int row, float score) {
                store(scores + row * args.scores.row_stride + key + scored_key(),
                      ordered_score(score * step.scale));
            });
        }
    }
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
