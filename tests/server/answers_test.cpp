// What an answer holds, and when it is written. The client is played by hand, so each test can
// count the bytes that were made.

#include "base/worker_pool.h"
#include "runtime/text_decoder.h"
#include "server/api_fixture.h"
#include "server/fields/request_body.h"
#include "server/metrics.h"
#include "server/openai/openai.h"
#include "server/reply.h"
#include "server/sglang/sglang.h"

namespace halfbyte {
namespace {

/// A client who takes nothing until the test says so.
class HeldExchange : public Exchange {
public:
    void respond(HttpResponse response) override {
        status = response.status;
        write(std::move(response.body));
        leave();
    }
    void begin_stream() override { status = 200; }
    void begin_body() override { status = 200; }
    void end_stream() override { leave(); }
    void cut() override { ADD_FAILURE() << "the answer was cut"; }
    void provide(Reservation /*room*/) override {}
    bool lags() const override { return lagging; }
    std::stop_token ending() const override { return ending_.get_token(); }

    void write(std::string bytes) override {
        const std::lock_guard lock(mutex_);
        largest_write = std::max<std::size_t>(largest_write, bytes.size());
        text_ += bytes;
    }

    void when_drained(std::function<void()> resume) override {
        const std::lock_guard lock(mutex_);
        resume_ = std::move(resume);
    }

    void keep_until_end(std::shared_ptr<void> owner) override {
        const std::lock_guard lock(mutex_);
        if (!ended()) {
            owner_.swap(owner);
        }
    }

    void leave() {
        const std::lock_guard lock(mutex_);
        ending_.request_stop();
        owner_.reset();
    }

    bool is_awaited() {
        const std::lock_guard lock(mutex_);
        return resume_ != nullptr;
    }

    void drain() {
        const std::lock_guard lock(mutex_);
        lagging = false;
        if (resume_) {
            std::exchange(resume_, nullptr)();
        }
    }

    std::string text() {
        const std::lock_guard lock(mutex_);
        return text_;
    }

    std::string read_to_end() {
        EXPECT_TRUE(eventually([&] {
            drain();
            return ended();
        }));
        return text();
    }

    std::atomic<int> status = 0;
    std::atomic<bool> lagging = false;
    std::atomic<std::size_t> largest_write = 0;

private:
    std::mutex mutex_;
    std::stop_source ending_;
    std::shared_ptr<void> owner_;
    std::function<void()> resume_;
    std::string text_;
};

class Answers : public testing::Test {
protected:
    using Reader = Call (*)(const Field&, const ServedModel&, const Limits&);

    std::shared_ptr<HeldExchange> start(Reader read, const Json& body, bool lagging = false) {
        const auto exchange = exchanges.emplace_back(std::make_shared<HeldExchange>());
        exchange->lagging = lagging;
        Call call = read(RequestBody(body.dump(), {}).root(), model.served, {});
        call.request.requester = {"a", budget, exchange->ending()};
        start_reply({model.served, metrics, writers, "a", 1}, std::move(call), exchange, {});
        return exchange;
    }

    static Json echoed(int prompt_tokens, int choices, bool stream) {
        return {{"prompt", std::vector(prompt_tokens, 7)},
                {"n", choices},
                {"echo", true},
                {"logprobs", 20},
                {"max_tokens", 2},
                {"stream", stream}};
    }

    static Json cumulative(int tokens) {
        return {{"text", "hi"},
                {"stream", true},
                {"return_logprob", true},
                {"top_logprobs_num", 2},
                {"logprob_start_len", 0},
                {"sampling_params", {{"max_new_tokens", tokens}, {"ignore_eos", true}}}};
    }

    bool engine_rests() const {
        const EngineStats stats = model.engines.stats();
        return stats.running + stats.queued == 0;
    }

    void TearDown() override {
        model.executor.resume();
        for (const auto& exchange : exchanges) {
            exchange->leave();
        }
        EXPECT_TRUE(eventually([&] { return budget->held() == 0; }));
    }

    ScriptedModel model{std::make_unique<ScriptedExecutor>(), EngineOptions()};
    std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>(64 << 20, false);
    Metrics metrics{model.served};
    WorkerPool writers{2};
    std::vector<std::shared_ptr<HeldExchange>> exchanges;
};

TEST_F(Answers, ALargeOneIsMadeASliceAtATimeAsTheClientTakesIt) {
    for (const bool stream : {false, true}) {
        const auto exchange = start(openai::read_completion, echoed(2400, 4, stream));
        ASSERT_TRUE(eventually([&] { return exchange->is_awaited() && engine_rests(); }));
        EXPECT_EQ(exchange->text().size(), 128 << 10);

        const Answer answer{.body = exchange->read_to_end()};
        EXPECT_EQ(exchange->largest_write, 128 << 10);

        std::vector<Json> tables;
        for (const std::string& text : stream ? answer.events() : std::vector{answer.body}) {
            const Json chunk = text == "[DONE]" ? Json::object() : Json::parse(text);
            for (const Json& choice : chunk.value("choices", Json::array())) {
                if (choice["logprobs"]["tokens"].size() > 2400) {
                    tables.push_back(choice["logprobs"]["token_logprobs"]);
                }
            }
        }
        ASSERT_EQ(tables.size(), 4);
        for (const Json& table : tables) {
            EXPECT_EQ(table[0], nullptr);
            EXPECT_EQ(table[2399], ScriptedExecutor::logprob_at(2399));
        }
    }
}

TEST_F(Answers, NothingMoreIsMadeForAClientWhoHasLeft) {
    const auto exchange = start(openai::read_completion, echoed(2400, 4, true));
    ASSERT_TRUE(eventually([&] { return exchange->is_awaited(); }));
    exchange->leave();
    exchange->drain();
    EXPECT_TRUE(eventually([&] { return budget->held() == 0 && engine_rests(); }));
    EXPECT_EQ(exchange->text().size(), 128 << 10);
}

TEST_F(Answers, OneThatCannotFitIsRefusedBeforeAnyWork) {
    const auto status_of = [&](Reader read, const Json& body) {
        try {
            start(read, body);
            return 200;
        } catch (const Error& error) {
            EXPECT_TRUE(mentions(error.what(), {"--max-buffered-bytes"}));
            return current_api_error().status;
        }
    };
    budget = std::make_shared<MemoryBudget>(2 << 20, false);
    const Json long_scores = {{"prompt", "a"}, {"logprobs", 20}, {"max_tokens", 50'000}};
    EXPECT_EQ(status_of(openai::read_completion, echoed(50'000, 1, true)), 400);
    EXPECT_EQ(status_of(openai::read_completion, long_scores), 400);
    EXPECT_EQ(status_of(sglang::read_generate, cumulative(50'000)), 400);
    EXPECT_TRUE(engine_rests());
    EXPECT_EQ(model.engines.stats().steps, 0);

    model.executor.pause_after(0);
    EXPECT_EQ(status_of(openai::read_completion, echoed(4000, 1, false)), 200);
    EXPECT_EQ(status_of(openai::read_completion, echoed(4000, 1, false)), 429);
}

TEST_F(Answers, PlainTextReservesNothingForALengthThatMayNeverCome) {
    model.executor.pause_after(0);
    for (int i = 0; i < 200; ++i) {
        start(openai::read_completion,
              {{"prompt", "a"}, {"max_tokens", 50'000}, {"stream", i % 2 == 0}});
    }
    EXPECT_LT(budget->peak(), 200 * (24 << 10));
}

TEST_F(Answers, LogProbabilitiesReserveOnlyTheStartOfALengthThatMayNeverCome) {
    model.executor.pause_after(0);
    for (int i = 0; i < 20; ++i) {
        start(sglang::read_generate, cumulative(4000));
        start(openai::read_completion, {{"prompt", "a"}, {"logprobs", 20}, {"max_tokens", 4000}});
    }
    EXPECT_LT(budget->peak(), 20 << 20);
}

TEST_F(Answers, PlainTextGrowsItsReservationAndEndsWithAnErrorWhenItCannot) {
    model.executor.say(std::vector(20'000, spell("a")[0]));
    budget = std::make_shared<MemoryBudget>(64 << 10, false);
    for (const bool stream : {false, true}) {
        const auto exchange = start(openai::read_completion,
                                    {{"prompt", "a"}, {"max_tokens", 20'000}, {"stream", stream}});
        const Answer answer{.body = exchange->read_to_end()};
        EXPECT_EQ(exchange->status, stream ? 200 : 400);
        const std::string error = stream ? answer.events().end()[-2] : answer.body;
        EXPECT_TRUE(mentions(Json::parse(error)["error"].dump(), {"--max-buffered-bytes"}));
        ASSERT_TRUE(eventually([&] { return budget->held() == 0 && engine_rests(); }));
    }
}

TEST_F(Answers, EventsThatRepeatTheAnswerAreMergedWhileTheClientLags) {
    model.executor.say(std::vector(300, spell("a")[0]));
    const auto exchange = start(sglang::read_generate, cumulative(300), true);
    ASSERT_TRUE(eventually(
        [&] { return mentions(metrics.render(*budget), {"tiny\"} 300\n"}) && engine_rests(); }));
    EXPECT_EQ(exchange->text(), "");

    const std::vector<std::string> events = Answer{.body = exchange->read_to_end()}.events();
    ASSERT_EQ(events.size(), 2);
    EXPECT_EQ(Json::parse(events[0])["meta_info"]["output_top_logprobs"].size(), 300);
}

TEST_F(Answers, TheLastOfTheRepeatingEventsIsTheUnstreamedAnswer) {
    model.executor.say(spell("a\"é\nbc"));
    Json body = cumulative(7);
    body["sampling_params"]["n"] = 2;
    const Answer streamed{.body = start(sglang::read_generate, body)->read_to_end()};
    body["stream"] = false;
    Json whole = Json::parse(start(sglang::read_generate, body)->read_to_end());

    Json last = Json::array();
    for (const std::string& text : streamed.events()) {
        if (text != "[DONE]") {
            Json event = Json::parse(text);
            const int index = event["index"];
            event.erase("index");
            event["meta_info"]["id"] = whole[index]["meta_info"]["id"];
            event["meta_info"]["cached_tokens"] = whole[index]["meta_info"]["cached_tokens"];
            last[index] = std::move(event);
        }
    }
    EXPECT_EQ(last, whole);
}

class SharedPrompt : public Answers {
protected:
    /// Each choice's deltas, joined.
    static std::vector<Delta> read_all(Generation& generation) {
        std::vector<Delta> choices(kChoices);
        while (!generation.done()) {
            for (Delta& delta : generation.wait()) {
                choices.at(delta.index).append(std::move(delta));
            }
        }
        return choices;
    }

    static constexpr int kChoices = 4;
    GenerationRequest request{.prompts = {std::vector(100, 7)},
                              .choices = kChoices,
                              .max_tokens = 2,
                              .score_prompt = true};
};

TEST_F(SharedPrompt, EveryChoiceHasTheOneListOfScores) {
    Generation generation(model.served, request);
    const std::vector<Delta> choices = read_all(generation);
    ASSERT_EQ(choices[0].prompt_scores->size(), 99);
    for (const Delta& choice : choices) {
        EXPECT_EQ(choice.prompt_scores, choices[0].prompt_scores);
        EXPECT_EQ(choice.generated, 2);
    }
}

TEST_F(SharedPrompt, EveryChoiceEndsIfTheScoresAreNeverComplete) {
    model.executor.pause_after(2);
    Generation generation(model.served, request);
    model.executor.wait_until_paused();
    generation.cancel();
    model.executor.resume();
    for (const Delta& choice : read_all(generation)) {
        EXPECT_EQ(choice.finish, Finish::cancelled);
    }
}

TEST_F(Api, AReaderWhoKeepsUpIsNotDroppedForOneLargeEvent) {
    options.limits.unread_bytes = 1000;
    restart();
    const std::string fields = fmt::format(R"("prompt": {}, "echo": true, "logprobs": 20, "n": 2)",
                                           Json(std::vector(3000, 7)).dump());
    EXPECT_EQ(stream(kCompletions, fields).size(), 2);
    EXPECT_EQ(ask(kCompletions, fields)["choices"][1]["logprobs"]["tokens"].size(), 3001);
}

TEST(TextDecoder, TellsARefusalFromAFailure) {
    for (const bool refused : {false, true}) {
        TextDecoder decoder(tiny_tokenizer(), {});
        Delta whole = *decoder.push({.tokens = {{7}}});
        const auto refusal = refused ? std::make_exception_ptr(Error("why")) : nullptr;
        whole.append(*decoder.push({.finish = Finish::error, .error = "why", .refusal = refusal}));
        EXPECT_EQ(whole.refusal, refusal);
    }
}

TEST(LazyText, ALongStringIsEscapedAsAWholeOneWouldBe) {
    for (const char* start : {"", "a", "ab", "abc"}) {
        std::string text = start;
        for (int i = 0; i < 9000; ++i) {
            text += i % 1000 == 0 ? "\"\n\x01\\" : "🦀";
        }
        EXPECT_TRUE('"' + json_characters(text).take_all() + '"' == to_text(text));
    }
}

/// Its first mask outruns a limit.
class OutrunningRules : public Constraint {
    class Follower : public Matcher {
        std::vector<SharedMask> masks(std::span<const TokenId> /*drafts*/) override {
            fail("a mask is over its limit (--some-flag)");
        }
        bool advance(TokenId /*token*/) override { return true; }
    };

    std::unique_ptr<Matcher> start(std::stop_token /*ended*/) const override {
        return std::make_unique<Follower>();
    }
};

TEST_F(Answers, ARefusalByTheEngineIsTheRequestsFault) {
    const Reader constrained = [](const Field& body, const ServedModel& served,
                                  const Limits& limits) {
        Call call = openai::read_completion(body, served, limits);
        call.request.constraint = std::make_shared<OutrunningRules>();
        return call;
    };
    for (const bool stream : {false, true}) {
        const auto exchange = start(constrained, echoed(50, 3, stream));
        EXPECT_TRUE(mentions(exchange->read_to_end(), {"invalid_request_error", "(--some-flag)"}));
        EXPECT_EQ(exchange->status, stream ? 200 : 400);
    }
}

}  // namespace
}  // namespace halfbyte
