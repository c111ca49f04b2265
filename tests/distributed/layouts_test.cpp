#include <gtest/gtest.h>

#include <numeric>

#include "device/reference/reference_backend.h"
#include "distributed/placement.h"
#include "distributed/spread_model.h"
#include "engine/expected.h"
#include "engine/runner/unscheduled_pages.h"
#include "engine/varied_requests.h"
#include "scheduler/fake_constraint.h"

namespace halfbyte {
namespace {

std::unique_ptr<Backend> reference_device(int /*rank*/) {
    return make_reference_backend();
}

struct LayoutCase {
    Layout layout;
    std::string fixture = "glm-wide";
};

class Layouts : public testing::TestWithParam<LayoutCase> {
protected:
    static Spread spread(CacheFormat cache) {
        Spread result = {.layout = GetParam().layout, .fixture = GetParam().fixture};
        result.sizing.cache_format = cache;
        result.sizing.speculation = {
            .method = config().mtp_layers > 0 ? DraftMethod::mtp : DraftMethod::ngram, .depth = 3};
        return result;
    }

    static ModelConfig config() {
        return read_model_config(kFixtureModels / GetParam().fixture / "config.json");
    }

    /// Of the prompts that keep clear of ties, all run at once.
    static std::vector<float> errors_of(const Spread& spread) {
        std::vector<Expected> cases = read_expected(kFixtureModels / spread.fixture);
        std::erase_if(cases, [](const Expected& one) { return !one.name.starts_with("wide"); });
        std::vector<Request> requests(cases.size());
        std::ranges::transform(cases, requests.begin(),
                               [](const Expected& one) { return scoring_request(one, 4); });

        const std::vector<Update> results = SpreadModel(spread).model.run(requests);
        std::vector<float> errors;
        for (std::size_t i = 0; i < cases.size(); ++i) {
            add_errors(cases[i], results[i], errors);
        }
        return errors;
    }
};

TEST_P(Layouts, MeetTheBoundsAgainstTransformers) {
    Spread plain = spread(CacheFormat::bf16);
    plain.make_device = reference_device;
    const float largest = std::ranges::max(errors_of(plain));

    const auto mean_error = [](CacheFormat cache) {
        const std::vector<float> errors = errors_of(spread(cache));
        return std::reduce(errors.begin(), errors.end(), 0.0) / errors.size();
    };
    const double bf16 = mean_error(CacheFormat::bf16);
    const double fp8 = mean_error(CacheFormat::fp8_e4m3);

    fmt::print("reference {:.6f}, BF16 cache {:.4f}, FP8 cache {:.4f}\n", largest, bf16, fp8);
    EXPECT_LT(largest, 1e-3);
    EXPECT_LT(bf16, 0.08);
    EXPECT_LT(fp8, 0.17);
}

TEST_P(Layouts, KeepTheSameBitsInACrowdWithDraftsAndFromTheCache) {
    std::vector<Request> requests = varied_requests();
    for (Request& request : requests) {
        request.prompt.resize(std::min<std::size_t>(request.prompt.size(), 70));
        request.max_new_tokens = 8;
    }
    requests[2].constraint = std::make_shared<FakeConstraint>(config().vocab_size);

    Spread quiet = spread(CacheFormat::fp8_e4m3);
    quiet.sizing.speculation = {};
    quiet.sizing.chunk_size = 1024;
    SpreadModel alone(quiet);
    std::vector<Update> expected(requests.size());
    std::ranges::transform(requests, expected.begin(),
                           [&](const Request& request) { return alone.model.run(request); });

    Spread busy = spread(CacheFormat::fp8_e4m3);
    busy.make_device = [](int rank) {
        return make_cpu_backend(find_kernels("auto"), 1 + rank % 2);
    };
    SpreadModel crowded(busy);
    for (const bool cached : {false, true}) {
        const std::vector<Update> results = crowded.model.run(requests);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            EXPECT_EQ(results[i].tokens.size(), 8) << results[i].error;
            EXPECT_TRUE(results[i].tokens == expected[i].tokens) << "request " << i;
            EXPECT_TRUE(results[i].prompt_scores == expected[i].prompt_scores) << "request " << i;
        }
        const int page_size = crowded.model.engines().capacity().page_size;
        EXPECT_EQ(results.front().cached_tokens, cached && page_size <= 64 ? 64 : 0);
    }

    busy.sizing.plan_ahead = true;
    const std::vector<Update> ahead = SpreadModel(busy).model.run(requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
        EXPECT_TRUE(ahead[i].tokens == expected[i].tokens) << "request " << i;
    }
    for (int replica = 0; replica < busy.layout.dp; ++replica) {
        EXPECT_GT(crowded.model.engines()[replica].stats().steps, 0) << "replica " << replica;
    }
}

/// Wrong drafts would change no text, so they are compared directly.
TEST_P(Layouts, DraftWithinBoundsOfOneRank) {
    const auto drafts_of = [](const Layout& layout) {
        Spread plain = {.layout = layout, .make_device = reference_device};
        plain.fixture = config().mtp_layers > 0 ? GetParam().fixture : plain.fixture;
        plain.sizing.speculation = mtp(3);
        SpreadModel spread_model(plain);

        PlanEntry entry = {.tokens = {5, 80, 31, 7, 200},
                           .samples = true,
                           .sampling = std::make_shared<Sampling>(Sampling{.temperature = 0}),
                           .mtp_entries = 4,
                           .next_drafts = 3};
        const Capacity capacity = spread_model.model.engines().capacity();
        UnscheduledPages(capacity).extend(entry);
        return spread_model.workers.executors().back()->run({{entry}}).entries.front().drafts;
    };

    const std::vector<ScoredToken> expected = drafts_of({});
    const std::vector<ScoredToken> drafts = drafts_of(GetParam().layout);
    ASSERT_EQ(drafts.size(), 3);
    for (std::size_t i = 0; i < drafts.size(); ++i) {
        EXPECT_EQ(drafts[i].id, expected[i].id);
        EXPECT_NEAR(drafts[i].logprob, expected[i].logprob, 1e-3);
    }
}

INSTANTIATE_TEST_SUITE_P(
    All, Layouts,
    testing::Values(LayoutCase{{.tp = 2}}, LayoutCase{{.tp = 4}}, LayoutCase{{.tp = 8}},
                    LayoutCase{{.tp = 4, .dp = 2}}, LayoutCase{{.tp = 4, .ep = 4}},
                    LayoutCase{{.tp = 2, .dp = 2, .dp_attention = true}},
                    LayoutCase{{.tp = 8, .dp = 2, .ep = 4, .dp_attention = true}},
                    LayoutCase{{.tp = 4, .ep = 2}, "qwen3-moe-wide"},
                    LayoutCase{{.tp = 4, .dp = 2, .dp_attention = true}, "qwen3-moe-wide"},
                    LayoutCase{{.tp = 4, .ep = 2}, "granite-moe"},
                    LayoutCase{{.tp = 2, .dp = 2, .dp_attention = true}, "granite-moe"},
                    LayoutCase{{.tp = 2}, "granite"},
                    LayoutCase{{.tp = 4, .ep = 2}, "glm5-next-wide"},
                    LayoutCase{{.tp = 4, .dp = 2, .dp_attention = true}, "glm5-next-wide"},
                    LayoutCase{{.tp = 2, .ep = 2}, "qwen3-5-moe-wide"},
                    LayoutCase{{.tp = 2, .dp = 2, .dp_attention = true}, "qwen3-5-moe-wide"},
                    LayoutCase{{.tp = 4}, "deepseek-v4-wide"},
                    LayoutCase{{.tp = 4, .dp = 2, .ep = 2, .dp_attention = true},
                               "deepseek-v4-wide"},
                    LayoutCase{{.tp = 4, .ep = 2}, "gpt-oss-wide"},
                    LayoutCase{{.tp = 2, .dp = 2, .dp_attention = true}, "gpt-oss-wide"},
                    LayoutCase{{.tp = 4, .dp = 2, .ep = 2, .dp_attention = true}, "kimi-k25-wide"}),
    [](const auto& info) {
        std::string name = info.param.layout.name() + " " + info.param.fixture;
        std::ranges::replace_if(name, [](char letter) { return std::isalnum(letter) == 0; }, '_');
        return name;
    });

TEST(Ranks, InOneMemoryDomainHoldEachWeightOnce) {
    const auto weight_bytes = [](const Layout& layout) {
        return static_cast<double>(SpreadModel({layout}).workers.budget().weights);
    };
    if (find_memory_domains().size() > 1) {
        GTEST_SKIP() << "this machine has several NUMA nodes, and each holds weights of its own";
    }
    EXPECT_LT(weight_bytes({.dp = 4}), 1.05 * weight_bytes({}));
    EXPECT_LT(weight_bytes({.tp = 2, .dp = 2}), 1.1 * weight_bytes({}));
}

TEST(Ranks, CountEachExpertsRows) {
    Spread spread = {{.tp = 2, .dp = 2, .ep = 2, .dp_attention = true}};
    spread.sizing.skip_unneeded_rows = false;
    SpreadModel spread_model(spread);
    spread_model.model.run({{.prompt = std::vector<TokenId>(20, 3), .max_new_tokens = 5},
                            {.prompt = std::vector<TokenId>(7, 4), .max_new_tokens = 1}});

    const std::vector<std::int64_t> load = spread_model.model.engines().expert_load();
    const auto of_layer = [&](int layer) {
        const auto experts = std::span(load).subspan(layer * 8, 8);
        return std::reduce(experts.begin(), experts.end());
    };
    ASSERT_EQ(load.size(), 4 * 8);
    EXPECT_EQ(of_layer(0), 0);
    EXPECT_EQ(of_layer(1), (20 + 4 + 7) * 3);
    EXPECT_EQ(of_layer(2), (20 + 4 + 7) * 3);
}

}  // namespace
}  // namespace halfbyte
