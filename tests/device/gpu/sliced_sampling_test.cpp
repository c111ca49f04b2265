// Sampling on emulated ranks that each have a slice of the vocabulary.

#include <gtest/gtest.h>

#include <future>

#include "device/check/varied_sample.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/peer_communicator.h"
#include "device/gpu/sampling_check.h"
#include "device/reference/reference_backend.h"
#include "distributed/communicators.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using gpu::Chip;

void on_direct_ranks(Chip chip, int ranks, const std::function<void(GpuBackend&, int)>& work) {
    const AbortFlag abort_flag;
    ThreadLinks links(ranks, abort_flag);
    std::vector<std::unique_ptr<GpuBackend>> backends(ranks);  // outlive every rank's kernels
    std::vector<std::future<void>> threads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        threads[rank] = std::async(std::launch::async, [&, rank] {
            backends[rank] = std::make_unique<GpuBackend>(gpu::make_emulated_driver(chip, rank));
            const auto link = links.communicator(rank, 0);
            const auto direct =
                gpu::make_peer_communicator(backends[rank]->device(), *link, rank, ranks, 60);
            work(*backends[rank], rank);
        });
    }
    for (std::future<void>& thread : threads) {
        thread.get();
    }
}

std::vector<op::Picked> results_of(Backend& backend, op::Sample sample, int first = 0) {
    const int count = sample.picks.rows - first;
    sample.logits = sample.logits.row_range(first, count);
    sample.picks = sample.picks.row_range(first, count);
    sample.output = sample.output.first_rows(count);
    backend.run(sample);
    return backend.download(sample.output);
}

bool have_same_bits(std::span<const op::Picked> some, std::span<const op::Picked> others) {
    return std::ranges::equal(some, others, [](const op::Picked& one, const op::Picked& other) {
        return one.finite == other.finite && one.token == other.token && one.top == other.top;
    });
}

struct SlicedRows {
    int ranks = 0;
    int rows = 0;
    int vocab_size = 0;
    int groups = 1;
};

void expect_the_references_picks(Chip chip, const SlicedRows& shape) {
    const auto reference = make_reference_backend();
    const std::vector wanted =
        results_of(*reference, varied_sample(*reference, shape.rows, shape.vocab_size));

    const int members = shape.ranks / shape.groups;
    std::vector<std::vector<op::Picked>> got(shape.ranks);
    on_direct_ranks(chip, shape.ranks, [&](GpuBackend& backend, int rank) {
        backend.reserve({});
        const op::Peers group = {rank - rank % members, members};
        const op::Sample sample =
            varied_sample(backend, shape.rows, shape.vocab_size, group, rank % members);
        got[rank] = results_of(backend, sample);

        const std::vector last = results_of(backend, sample, shape.rows - 2);
        EXPECT_TRUE(have_same_bits(last, std::span(got[rank]).last(2))) << "in other company";
    });
    EXPECT_EQ(find_wrong_pick(got[0], wanted).value_or(""), "");
    for (const std::vector<op::Picked>& results : got) {
        EXPECT_TRUE(have_same_bits(results, got[0])) << "on another rank";
    }
}

class SlicedSampling : public testing::TestWithParam<Chip> {};

TEST_P(SlicedSampling, AgreesWithTheReferenceOnTwoRanksWithSeveralChunks) {
    expect_the_references_picks(GetParam(), {.ranks = 2, .rows = 36, .vocab_size = 8501});
}

// The seventh rank has some padding, and the eighth nothing else.
TEST_P(SlicedSampling, AgreesWithTheReferenceOnEightRanks) {
    expect_the_references_picks(GetParam(), {.ranks = 8, .rows = 105, .vocab_size = 603});
}

INSTANTIATE_TEST_SUITE_P(Emulated, SlicedSampling, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(SlicedSamplingOnOneChip, KeepsTwoGroupsApart) {
    expect_the_references_picks(Chip::gfx950,
                                {.ranks = 6, .rows = 20, .vocab_size = 203, .groups = 2});
}

TEST(SlicedSamplingOnOneChip, TakesFewerTokensThanAPickAsksFor) {
    expect_the_references_picks(Chip::sm_90, {.ranks = 2, .rows = 40, .vocab_size = 7});
}

TEST(SlicedSamplingOnOneChip, TakesMoreChunksThanAWaveHasLanes) {
    expect_the_references_picks(Chip::sm_90, {.ranks = 1, .rows = 5, .vocab_size = 154'880});
}

TEST(SlicedSamplingOnOneChip, PassesItsSelfCheckUnlessSlicesAreMixedUp) {
    on_direct_ranks(Chip::gfx950, 4,
                    [](GpuBackend& backend, int rank) { check_sliced_sampling(backend, rank, 4); });
    on_direct_ranks(Chip::gfx950, 2, [](GpuBackend& backend, int rank) {
        EXPECT_TRUE(fails_with([&] { check_sliced_sampling(backend, 1 - rank, 2); },
                               {"serve nothing", "kernel sample"}));
    });
}

}  // namespace
}  // namespace halfbyte
