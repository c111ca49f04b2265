#include "toolkit/bench/workload.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte::bench {
namespace {

int shared_tokens(const Request& one, const Request& other) {
    const std::vector<TokenId> tokens = one.tokens(1 << 30);
    return std::ranges::mismatch(tokens, other.tokens(1 << 30)).in1 - tokens.begin();
}

TEST(Workload, PresetsScaleAndGiveWayToFlags) {
    EXPECT_EQ(Workload({.preset = Preset::long_prompts}).describe(),
              "20000 in, 1000 out, 60% cached in 16 prefixes");
    EXPECT_EQ(Workload({.preset = Preset::long_prompts, .scale = 0.2, .output_len = 7}).describe(),
              "4000 in, 7 out, 60% cached in 16 prefixes");

    const Workload alone({.preset = Preset::single_stream});
    EXPECT_EQ(alone.describe(), "10000 in, 1500 out");
    EXPECT_EQ(alone.options().max_concurrency, 1);
    EXPECT_TRUE(alone.prefix_requests().empty());
}

TEST(Workload, PromptsShareExactlyOneWarmedPrefix) {
    const Workload workload({.input_len = 100, .cache_hit_rate = 0.6});
    const std::vector<Request> prefixes = workload.prefix_requests();
    ASSERT_EQ(prefixes.size(), 16U);

    std::set<int> used;
    for (int conversation = 0; conversation < 200; ++conversation) {
        const Request request = workload.request(0, conversation, 0);
        EXPECT_EQ(request.input_len(), 100);
        int shared = 0;
        for (int prefix = 0; prefix < 16; ++prefix) {
            const int tokens = shared_tokens(request, prefixes[prefix]);
            shared += tokens;
            used.insert(tokens > 0 ? prefix : 0);
        }
        EXPECT_EQ(shared, 60);
        EXPECT_EQ(shared_tokens(request, workload.request(1, conversation, 0)), 60);
    }
    EXPECT_EQ(used.size(), 16U);

    const Workload salted(workload.options(), 1);
    EXPECT_EQ(shared_tokens(salted.request(0, 0, 0), workload.request(0, 0, 0)), 0);
}

TEST(Workload, ATurnContinuesTheOneBefore) {
    const Workload workload({.preset = Preset::agents, .scale = 0.01});
    const Request second = workload.request(0, 3, 1);
    const Request third = workload.request(0, 3, 2);
    EXPECT_EQ(second.input_len(), 80 + 3 + 10);
    EXPECT_EQ(shared_tokens(second, third), second.input_len());
    EXPECT_EQ(workload.longest_request(), 80 + 7 * 13 + 3);
}

TEST(Workload, ArrivalsArePoissonAtExactlyTheRate) {
    const std::vector<double> starts = Workload({.duration = 1000}).starts(5);
    ASSERT_EQ(starts.size(), 5000U);
    EXPECT_EQ(starts.front(), 0);
    EXPECT_TRUE(starts.back() > 998 && starts.back() < 1000);

    int long_gaps = 0;
    for (std::size_t i = 1; i < starts.size(); ++i) {
        long_gaps += starts[i] - starts[i - 1] > 0.2 ? 1 : 0;
    }
    EXPECT_NEAR(long_gaps / 5000.0, std::exp(-1), 0.02);
    EXPECT_EQ(Workload({.arrivals = Arrivals::even, .num_prompts = 3}).starts(2),
              (std::vector<double>{0, 0.5, 1}));
}

TEST(Workload, ATraceKeepsItsTimesAndItsSharedBlocks) {
    const TempFolder folder;
    const std::string trace = folder.write("trace.jsonl", R"(
        {"timestamp": 1000, "input_length": 1200, "output_length": 10, "hash_ids": [0, 1, 2]}
        {"timestamp": 2000, "input_length": 1500, "output_length": 20, "hash_ids": [0, 1, 3]}
        {"timestamp": 5000, "input_length": 600, "output_length": 0, "hash_ids": [4]})");

    const Workload workload({.trace = trace});
    EXPECT_EQ(workload.starts(workload.natural_rate()), (std::vector<double>{0, 1, 4}));
    EXPECT_EQ(workload.starts(1), (std::vector<double>{0, 0.5, 2}));
    EXPECT_EQ(shared_tokens(workload.request(0, 0, 0), workload.request(0, 1, 0)), 1024);
    EXPECT_EQ(shared_tokens(workload.request(0, 0, 0), workload.request(1, 0, 0)), 0);
    EXPECT_EQ(workload.request(0, 2, 0).input_len(), 600);

    const Workload start({.scale = 0.25, .trace = trace, .duration = 3});
    EXPECT_EQ(start.starts(start.natural_rate()), (std::vector<double>{0, 1}));
    EXPECT_EQ(shared_tokens(start.request(0, 0, 0), start.request(0, 1, 0)), 256);
    EXPECT_EQ(start.request(0, 1, 0).input_len(), 375);
    EXPECT_EQ(start.request(0, 1, 0).output_len, 5);
}

TEST(Workload, RefusesFlagsThatContradictEachOther) {
    EXPECT_TRUE(fails_with([] { Workload({.num_prompts = 1, .duration = 1}); }, {"not both"}));
    EXPECT_TRUE(fails_with([] { Workload({.input_len = 1, .trace = "t"}); }, {"--scale"}));
    EXPECT_TRUE(fails_with([] { Workload({.duration = 1}).conversations(kUnpaced); },
                           {"--max-concurrency"}));
}

}  // namespace
}  // namespace halfbyte::bench
