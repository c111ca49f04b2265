#include <gtest/gtest.h>

#include <regex>

#include "device/cpu/cpu_backend.h"
#include "engine/loaded_model.h"
#include "engine/parallel/step_codec.h"
#include "scheduler/fake_constraint.h"
#include "scheduler/min_tokens.h"
#include "scheduler/scheduler.h"
#include "text/grammar/grammar_compiler.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

class Constrained : public testing::Test {
protected:
    static constexpr int kVocabSize = 384;

    Request request(OutputRules rules, std::uint64_t seed = 0) const {
        rules.end_tokens = {token("<|endoftext|>")};
        return {.prompt = {1, 2, 3},
                .sampling = {.temperature = 2, .seed = seed},
                .max_new_tokens = 120,
                .stop_tokens = rules.end_tokens,
                .constraint = compiler.compile(rules)};
    }

    TokenId token(std::string_view text) const { return tokenizer.find(text).value(); }

    LoadedModel load(const SizingOptions& sizing) const {
        return {folder, make_cpu_backend(find_kernels("auto"), 1), sizing};
    }

    const std::filesystem::path folder = kFixtureModels / "glm-quark-mxfp4";
    const Tokenizer tokenizer{folder};
    const GrammarCompiler compiler{tokenizer, kVocabSize};
};

TEST_F(Constrained, OutputIsTheSameUnderDraftsAndPreemption) {
    const std::string form = "([ab]{2}=[^<]{2},){8}";
    std::vector<Request> requests;
    requests.reserve(9);
    for (int seed = 0; seed < 8; ++seed) {
        requests.push_back(request({.reasoning = {.start = ReasoningStart::inside, .budget = seed},
                                    .answer = {AnswerRules::Form::regex, form}},
                                   seed));
    }
    requests.push_back(request({}));

    const std::vector<Update> plain = load({.max_running = 1}).run(requests);
    for (int seed = 0; seed < 8; ++seed) {
        std::string text;
        for (const ScoredToken& sampled : plain[seed].tokens) {
            text += tokenizer.bytes_of(sampled.id);
        }
        const std::regex bytes("</think>\n{0,2}([ab]{2}=[^<]{2,8},){8}<\\|endoftext\\|>$");
        EXPECT_TRUE(std::regex_search(text, bytes)) << text;
        const auto closed =
            std::ranges::find(plain[seed].tokens, token("</think>"), &ScoredToken::id);
        EXPECT_LE(closed - plain[seed].tokens.begin(), seed);
    }

    for (const auto& [speculation, plan_ahead] :
         {std::pair{mtp(5), false}, {mtp(5), true}, {{DraftMethod::ngram, 5}, false}}) {
        LoadedModel model = load({.max_running = 9,
                                  .page_size = 4,
                                  .max_total_tokens = 200,
                                  .speculation = speculation,
                                  .plan_ahead = plan_ahead});
        const std::vector<Update> drafted = model.run(requests);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            EXPECT_EQ(drafted[i].tokens, plain[i].tokens) << i;
        }
        EXPECT_GT(model.stats().drafts.total_accepted(), 0);
        EXPECT_GT(model.stats().preemptions, 0);
    }
}

TEST_F(Constrained, ALeastLengthHoldsAlikeWithAndWithoutDrafts) {
    const TokenId end = token("<|endoftext|>");
    std::vector<Request> requests;
    for (int least = 0; least < 9; ++least) {
        const AnswerRules letters = {AnswerRules::Form::regex, "[ab]*"};
        Request& one =
            requests.emplace_back(request({.answer = least % 2 == 0 ? letters : AnswerRules{}}));
        one.sampling.logit_bias = {{end, 100}, {token("a"), 50}};
        one.constraint = with_min_tokens(one.constraint, least, one.stop_tokens, kVocabSize);
    }
    // Nothing but its end can follow this one's first token.
    Request& brief = requests.emplace_back(request({.answer = {AnswerRules::Form::regex, "[ab]"}}));
    brief.constraint = with_min_tokens(brief.constraint, 5, brief.stop_tokens, kVocabSize);

    const std::vector<Update> plain = load({.max_running = 1}).run(requests);
    for (std::size_t least = 0; least < 9; ++least) {
        EXPECT_EQ(plain[least].tokens.size(), least + 1);
        EXPECT_EQ(plain[least].finish, Finish::stop);
    }
    EXPECT_EQ(plain.back().tokens.size(), 2);

    for (const auto& [speculation, plan_ahead] :
         {std::pair{mtp(5), false}, {mtp(5), true}, {{DraftMethod::ngram, 5}, false}}) {
        LoadedModel model =
            load({.max_running = 4, .speculation = speculation, .plan_ahead = plan_ahead});
        const std::vector<Update> drafted = model.run(requests);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            EXPECT_EQ(drafted[i].tokens, plain[i].tokens) << i;
        }
        EXPECT_GT(model.stats().drafts.total_drafted(), 0);
    }
}

/// With two steps in flight on a real model. Every `period`th mask comes a step too late.
std::vector<ScoredToken> tokens_with_late_masks(const std::filesystem::path& folder,
                                                const Request& request,
                                                const Speculation& speculation, int period) {
    ModelRunner runner(
        read_model_config(folder / "config.json"), Checkpoint(folder),
        make_cpu_backend(find_kernels("auto"), 1),
        {.max_running = 1, .page_size = 4, .speculation = speculation, .plan_ahead = true});
    Scheduler scheduler(scheduler_options(runner.capacity()));
    scheduler.submit(request);

    std::deque<StepPlan> plans;
    std::vector<ScoredToken> tokens;
    for (int step = 1; step == 1 || scheduler.stats().running > 0; ++step) {
        make_masks(scheduler);
        if (std::optional<StepPlan> plan = scheduler.plan()) {
            runner.start(plans.emplace_back(std::move(*plan)));
            if (plans.size() == 1) {
                continue;
            }
        }
        for (const Update& update : scheduler.commit(runner.finish())) {
            std::ranges::copy(update.tokens, std::back_inserter(tokens));
        }
        plans.pop_front();
        if (step % period != 0) {
            make_masks(scheduler);
        }
        if (!plans.empty() && plans.front().awaits_masks()) {
            runner.give_masks(scheduler.late_masks());
        }
    }
    return tokens;
}

TEST_F(Constrained, AStepThatWasStartedWithoutItsMaskChangesNoBit) {
    const Request asked = request({.answer = {AnswerRules::Form::regex, "([ab]{2}=[^<]{2},){8}"}});
    for (const char* fixture : {"glm-quark-mxfp4", "glm5-next", "deepseek-v4"}) {
        const std::filesystem::path model = kFixtureModels / fixture;
        const Update plain =
            LoadedModel(model, make_cpu_backend(find_kernels("auto"), 1), {.max_running = 1})
                .run(asked);
        for (const Speculation& speculation : {Speculation{}, mtp(3)}) {
            for (const int period : {1, 2, 5}) {
                EXPECT_EQ(tokens_with_late_masks(model, asked, speculation, period), plain.tokens)
                    << fixture << " " << period;
            }
        }
    }
}

StepOutput output_of(TokenId sampled, const std::vector<TokenId>& drafts = {}) {
    OutputEntry entry = {.sampled = {{sampled}}};
    for (const TokenId draft : drafts) {
        entry.drafts.push_back({draft});
    }
    return {{entry}};
}

TEST_F(Constrained, ReasoningGoesOnWhenItsDraftedEndIsRejected) {
    Scheduler scheduler({.page_size = 4,
                         .pages = 64,
                         .max_running = 1,
                         .chunk_size = 8,
                         .speculation = {.method = DraftMethod::mtp, .depth = 3, .rows = 3}});
    scheduler.submit(request(
        {.reasoning = {ReasoningStart::inside}, .answer = {AnswerRules::Form::json_object}}));
    make_masks(scheduler);
    scheduler.plan();
    scheduler.commit(output_of(token("h"), {token("</think>"), token("S"), token("{")}));

    make_masks(scheduler);

    // As another rank gets it.
    const PlanEntry entry =
        decode_command(encode_command({{*scheduler.plan()}})).plans.at(0).entries.at(0);
    EXPECT_EQ(entry.tokens, (std::vector{token("h"), token("</think>")}));
    ASSERT_EQ(entry.masks.size(), 2);
    EXPECT_TRUE(allows(entry.masks[0], token("S")));
    EXPECT_FALSE(allows(entry.masks[1], token("S")));
    EXPECT_TRUE(allows(entry.masks[1], token("{")));

    scheduler.commit(output_of(token("m")));
    make_masks(scheduler);
    const SharedMask still_reasoning = scheduler.plan()->entries.at(0).masks.at(0);
    EXPECT_TRUE(allows(still_reasoning, token("S")));
    EXPECT_FALSE(allows(still_reasoning, token("<|endoftext|>")));
}

TEST_F(Constrained, ForbiddenTokenIsNeverDelivered) {
    Scheduler scheduler({.page_size = 4, .pages = 64, .max_running = 1, .chunk_size = 8});
    scheduler.submit(request({.answer = {AnswerRules::Form::json_object}}));
    make_masks(scheduler);
    scheduler.plan();
    const Update update = scheduler.commit(output_of(token("S"))).at(0);
    EXPECT_EQ(update.finish, Finish::error);
    EXPECT_TRUE(update.tokens.empty());
}

}  // namespace
}  // namespace halfbyte
