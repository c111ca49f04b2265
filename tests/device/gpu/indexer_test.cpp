// What the indexer's op cases cannot show: its launches, its rare paths, and its work on ranks.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <random>
#include <thread>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "device/gpu/peer_communicator.h"
#include "device/reference/reference_backend.h"
#include "distributed/abort_flag.h"
#include "distributed/communicators.h"

namespace halfbyte {
namespace {

using Slots = std::vector<std::int32_t>;

constexpr int kIndexWidth = 32;

/// The last rows of a prompt of `length`. Each `variant` has other weights for the heads.
op::SelectKeys end_of_prompt(Backend& backend, int rows, int length, int variant = 0) {
    constexpr int kHeads = 4;
    CaseInputs make(backend);
    std::vector<std::int32_t> positions(rows);
    std::iota(positions.begin(), positions.end(), length - rows);
    Batch batch = make.batch(positions);
    batch.most_keys = length;
    return {batch, make.activations(rows, kHeads * kIndexWidth).split_heads(kHeads),
            make.floats(rows * 8, kHeads).row_range(rows * variant, rows),
            make.cache(batch, {CacheFormat::fp8_e4m3, 1, kIndexWidth}),
            backend.allocate<std::int32_t>(rows, 16)};
}

Slots selection_of(Backend& backend, const op::SelectKeys& args) {
    backend.run(args);
    return backend.download(args.selected);
}

Slots reference_selection(int rows, int length, int variant = 0) {
    const auto reference = make_reference_backend();
    return selection_of(*reference, end_of_prompt(*reference, rows, length, variant));
}

/// The positions that one row selects, if its keys have these scores times `weight`.
Slots select_by_scores(Backend& backend, const std::vector<float>& scores, int top_k,
                       float weight = 1) {
    const int count = static_cast<int>(scores.size());
    std::vector<std::uint16_t> stored(scores.size() * kIndexWidth);
    for (int key = 0; key < count; ++key) {
        stored[key * kIndexWidth] = to_bf16(scores[key]);
    }
    const Cache keys = {backend.constant(stored, kIndexWidth).memory,
                        {CacheFormat::bf16, 1, kIndexWidth}};

    // In one page, a slot is a position.
    const Batch batch = {.positions = backend.constant(Slots{count - 1}, 1),
                         .first_pages = backend.constant(Slots{0}, 1),
                         .page_tables = backend.constant(Slots{0}, 1),
                         .page_size = count,
                         .most_keys = count};
    const Floats query = backend.upload(std::vector<float>(kIndexWidth, 1),
                                        backend.allocate_activations(1, kIndexWidth));
    return selection_of(backend, {batch, query, backend.constant(std::vector{weight}, 1), keys,
                                  backend.allocate<std::int32_t>(1, top_k)});
}

Slots best_positions(const std::vector<float>& scores, int top_k) {
    Slots best(scores.size());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, std::greater(), [&](int key) { return scores[key]; });
    best.resize(top_k);
    std::ranges::sort(best);
    return best;
}

/// Positive, and exact in BF16, so that many are tied.
std::vector<float> scattered_scores(int count) {
    std::vector<float> scores(count);
    std::mt19937 random(3);
    std::ranges::generate(scores, [&] { return from_bf16(0x3C00 + random() % 1024); });
    return scores;
}

class GpuIndexer : public testing::TestWithParam<gpu::Chip> {
protected:
    GpuIndexer() { backend.reserve(kCaseLimits); }

    /// Every rank has its own variant of the weights, so a row shows which rank has scored it.
    static std::vector<Slots> select_on_ranks(int ranks, int group, int rows, int length,
                                              std::size_t workspace = 1 << 20) {
        const AbortFlag abort_flag;
        ThreadLinks links(ranks, abort_flag);
        std::vector<std::unique_ptr<GpuBackend>> backends(ranks);
        std::vector<Slots> found(ranks);
        const auto work = [&](int rank) {
            backends[rank] =
                std::make_unique<GpuBackend>(gpu::make_emulated_driver(GetParam(), rank));
            GpuBackend& own = *backends[rank];
            own.device().reserve_workspace(workspace);
            const auto threads = links.communicator(rank, 0);
            const auto peers =
                gpu::make_peer_communicator(own.device(), *threads, rank, ranks, 100);

            op::SelectKeys args = end_of_prompt(own, rows, length, rank);
            args.peers = {.first = rank - rank % group, .count = group};
            found[rank] = selection_of(own, args);
        };

        std::vector<std::jthread> threads(ranks);
        for (int rank = 0; rank < ranks; ++rank) {
            threads[rank] = std::jthread(work, rank);
        }
        threads.clear();
        return found;
    }

    /// The ranks of a group must agree, and each must have scored a fair share of the rows.
    static void expect_divided_work(int ranks, int group, int rows, int length,
                                    std::size_t workspace = 1 << 20) {
        const std::vector<Slots> found = select_on_ranks(ranks, group, rows, length, workspace);
        const int top_k = static_cast<int>(found[0].size()) / rows;
        std::vector<int> scorers(ranks / group * rows);
        for (int rank = 0; rank < ranks; ++rank) {
            EXPECT_EQ(found[rank], found[rank - rank % group]) << "rank " << rank;

            const Slots own = reference_selection(rows, length, rank);
            int scored = 0;
            for (int row = 0; row < rows; ++row) {
                if (std::equal(&own[row * top_k], &own[row * top_k] + top_k,
                               &found[rank][row * top_k])) {
                    ++scorers[rank / group * rows + row];
                    scored += length - rows + row >= 4 * top_k ? 1 : 0;
                }
            }
            EXPECT_LT(scored, 2 * rows / group) << "rank " << rank;
        }
        EXPECT_EQ(std::ranges::count(scorers, 0), 0) << "rows that no rank would select";
    }

    GpuBackend backend{gpu::make_emulated_driver(GetParam())};
};

TEST_P(GpuIndexer, TakesTwoLaunchesAndOneIfEveryKeyIsSelected) {
    for (const auto& [length, launches] : {std::pair{16, 1}, {17, 2}}) {
        const op::SelectKeys args = end_of_prompt(backend, 9, length);
        const std::int64_t before = backend.device().counts().enqueued;
        EXPECT_EQ(selection_of(backend, args), reference_selection(9, length));
        EXPECT_EQ(backend.device().counts().enqueued - before, launches);
    }
}

TEST_P(GpuIndexer, TakesMoreRowsThanABlockHasThreads) {
    EXPECT_EQ(selection_of(backend, end_of_prompt(backend, 260, 260)),
              reference_selection(260, 260));
}

TEST_P(GpuIndexer, SeesNothingBeforeTheFirstKey) {
    const auto select = [](Backend& some) {
        op::SelectKeys args = end_of_prompt(some, 3, 100);
        args.batch.first_key = 5;
        return selection_of(some, args);
    };
    EXPECT_EQ(select(backend), select(*make_reference_backend()));
}

TEST_P(GpuIndexer, TurnsQueriesAsTheOpAloneDoes) {
    for (const RopePairing pairing : {RopePairing::halves, RopePairing::adjacent}) {
        const op::SelectKeys args = end_of_prompt(backend, 8, 300);
        const Floats turned = args.queries.columns(0, 16);
        const op::Rotate rotate = {turned, CaseInputs(backend).floats(8, 16), pairing, turned};
        backend.run(op::RotateAndSelect{rotate, args});
        const Slots fused = backend.download(args.selected);
        backend.run(rotate);
        EXPECT_EQ(fused, selection_of(backend, args));
    }
}

// The sample takes the first four keys of every twelve. It finds too few, and then too many.
TEST_P(GpuIndexer, IsExactWhenTheSampleMisleads) {
    constexpr int kKeys = 49'152;
    for (const float factor : {0x1p20F, 0x1p-20F}) {
        std::vector<float> scores = scattered_scores(kKeys);
        for (int key = 0; key < kKeys; ++key) {
            scores[key] *= key % 12 < 4 ? factor : 1;
        }
        EXPECT_EQ(select_by_scores(backend, scores, 2048), best_positions(scores, 2048));
    }
}

TEST_P(GpuIndexer, SelectsMoreKeysThanSharedMemoryHolds) {
    const std::vector<float> scores = scattered_scores(7001);
    EXPECT_EQ(select_by_scores(backend, scores, 6500), best_positions(scores, 6500));
}

TEST_P(GpuIndexer, SelectsDifferentKeysThatExistWhateverTheScores) {
    constexpr int kKeys = 6300;
    std::vector<float> scores = scattered_scores(kKeys);
    for (int key = 0; key < kKeys; key += 3) {
        scores[key] = key % 2 == 0 ? kNan : std::numeric_limits<float>::infinity();
    }
    for (const float weight : {1.0F, -1.0F, kNan, std::bit_cast<float>(~0U)}) {
        const Slots found = select_by_scores(backend, scores, 100, weight);
        EXPECT_EQ(std::ranges::adjacent_find(found, std::greater_equal()), found.end());
        EXPECT_GE(found.front(), 0);
        EXPECT_LT(found.back(), kKeys);
    }
}

TEST_P(GpuIndexer, DividesAPromptAmongRanks) {
    expect_divided_work(3, 3, 80, 150);
}

TEST_P(GpuIndexer, DividesAPromptInEachGroupOfRanksAndInSeveralLaunches) {
    expect_divided_work(4, 2, 33, 200, 12'000);
}

TEST_P(GpuIndexer, DividesTheStartOfAPromptAmongEightRanks) {
    expect_divided_work(8, 8, 33, 40);
}

TEST_P(GpuIndexer, LeavesFewRowsToEveryRank) {
    const std::vector<Slots> found = select_on_ranks(2, 2, 6, 100);
    EXPECT_EQ(found[0], reference_selection(6, 100, 0));
    EXPECT_EQ(found[1], reference_selection(6, 100, 1));
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuIndexer, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte
