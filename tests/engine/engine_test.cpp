#include "engine/engine.h"

#include <future>
#include <limits>
#include <semaphore>

#include "scheduler/fake_constraint.h"
#include "scheduler/fake_model.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

constexpr Capacity kCapacity{.vocab_size = FakeModel::kVocabSize,
                             .context_length = 64,
                             .page_size = 2,
                             .pages = 32,
                             .max_running = 2,
                             .chunk_size = 4};

/// Runs a step when its output is asked for, as late as a device may. It first calls
/// `before_step` on the engine's thread, where a test can stall it or make it throw.
class FakeExecutor : public Executor {
public:
    FakeExecutor(std::function<void()> before_step, bool plans_ahead)
        : before_step_(std::move(before_step)) {
        capacity_.plans_ahead = plans_ahead;
    }

    Capacity capacity() const override { return capacity_; }

    void start(const StepPlan& plan) override {
        steps_.push_back({&plan});
        calls += 's';
    }

    void give_masks(const LateMasks& masks) override {
        steps_.back().masks = masks;
        calls += 'm';
    }

    StepOutput finish() override {
        before_step_();
        const Step step = steps_.front();
        steps_.pop_front();
        calls += 'f';
        return model_.run(*step.plan, step.masks);
    }

    std::string calls;

private:
    struct Step {
        const StepPlan* plan;
        LateMasks masks;
    };

    Capacity capacity_ = kCapacity;
    std::function<void()> before_step_;
    std::deque<Step> steps_;
    FakeModel model_{{.page_size = kCapacity.page_size,
                      .pages = kCapacity.pages,
                      .max_running = kCapacity.max_running}};
};

std::unique_ptr<FakeExecutor> executor(
    std::function<void()> before_step = [] {}, bool plans_ahead = false) {
    return std::make_unique<FakeExecutor>(std::move(before_step), plans_ahead);
}

/// Stalls the engine inside its first step until opened.
class Gate {
public:
    std::function<void()> hook() {
        return [this] {
            if (!std::exchange(passed_, true)) {
                reached_.release();
                opened_.acquire();
            }
        };
    }

    void wait_until_reached() { reached_.acquire(); }
    void open() { opened_.release(); }

private:
    bool passed_ = false;
    std::binary_semaphore reached_{0};
    std::binary_semaphore opened_{0};
};

struct Ending {
    Answer answer;
    std::string error;
    EngineStats stats;  // as the listener saw them with the last update
};

struct Ticket {
    RequestId request;
    std::future<Ending> ending;
};

Ticket submit(Engine& engine, Request request) {
    const auto promise = std::make_shared<std::promise<Ending>>();
    auto listener = [&engine, promise, answer = Answer{}](const Update& update, double) mutable {
        answer.add(update);
        if (update.finish) {
            promise->set_value({answer, update.error, engine.stats()});
        }
    };
    std::future<Ending> ending = promise->get_future();
    return {engine.submit({{std::move(request), listener}}).at(0), std::move(ending)};
}

Request long_request() {
    return {.prompt = {1, 2, 3}, .max_new_tokens = 60};
}

Engine::Submission unheard(Request request) {
    return {std::move(request), [](const Update&, double) {}};
}

TEST(Engine, AnswersRequestsFromManyThreadsAsIfEachWereAlone) {
    Engine engine(executor(), {});
    std::vector<std::jthread> clients;
    clients.reserve(8);
    for (int client = 0; client < 8; ++client) {
        clients.emplace_back([&engine, client] {
            const Request request{.prompt = {1, 2, 3, 0, 1, 2, client % 4},
                                  .sampling = {.choice = client},
                                  .max_new_tokens = 8 * client,
                                  .score_prompt = client % 3 == 0};
            EXPECT_TRUE(submit(engine, request).ending.get().answer == FakeModel::solo(request));
        });
    }
}

TEST(Engine, StartsEachStepBeforeTheLastHasFinishedAndSendsItsMasksAfter) {
    auto owned = executor([] {}, true);
    const std::string& calls = owned->calls;
    Engine engine(std::move(owned), {});

    Request request = {.prompt = {1, 2, 3}, .max_new_tokens = 4};
    EXPECT_TRUE(submit(engine, request).ending.get().answer == FakeModel::solo(request));
    EXPECT_EQ(calls, "ssfsfsff");

    request.constraint = std::make_shared<FakeConstraint>(FakeModel::kVocabSize);
    EXPECT_TRUE(submit(engine, request).ending.get().answer == FakeModel::solo(request));
    EXPECT_EQ(calls.substr(8), "ssfmsfmsfmf");
}

TEST(Engine, ReturnsThePagesOfEveryStepInFlightWhenOneFails) {
    Engine engine(executor([] { fail("the device is gone"); }, true), {});
    const Ending ending = submit(engine, long_request()).ending.get();
    EXPECT_EQ(ending.answer.finish, Finish::error);
    EXPECT_EQ(ending.stats.steps, 2);
    EXPECT_EQ(ending.stats.used_pages, 0);
}

TEST(Engine, FreesARequestsPagesBeforeItsListenerHearsTheEnd) {
    for (const bool prefix_cache : {true, false}) {
        Engine engine(executor(), {.prefix_cache = prefix_cache});
        const EngineStats stats = submit(engine, long_request()).ending.get().stats;
        EXPECT_EQ(stats.running, 0);
        EXPECT_EQ(stats.used_pages, 0);
        EXPECT_EQ(stats.cached_pages, prefix_cache ? 31 : 0);
        EXPECT_EQ(stats.steps, 60);
    }
}

TEST(Engine, RefusesWhatItCannotHoldAndSaysWhy) {
    const std::vector<std::pair<Request, std::string>> cases{
        {{}, "the prompt is empty"},
        {{.prompt = {1, 4}}, "the prompt holds the token id 4"},
        {{.prompt = {-1}}, "token id -1"},
        {{.prompt = {1}, .sampling = {.logit_bias = {{9, 1}}}}, "logit_bias holds the token id 9"},
        {{.prompt = {1}, .sampling = {.logit_bias = std::vector<LogitBias>(1025)}}, "1025 entries"},
        {{.prompt = {1}, .sampling = {.top_logprobs = 21}}, "top_logprobs is 21"},
        {{.prompt = {1}, .max_new_tokens = -1}, "max_tokens is -1"},
        {{.prompt = {1, 2}, .max_new_tokens = 63},
         "2 tokens and 63 of output exceed the context length of 64"},
        {{.prompt = {1}, .max_new_tokens = std::numeric_limits<int>::max()}, "context length"},
    };
    Engine engine(executor(), {});
    for (const auto& [request, message] : cases) {
        const std::vector batch{unheard(long_request()), unheard(request)};
        EXPECT_TRUE(fails_with([&] { engine.submit(batch); }, {message}));
    }

    const Ending longest = submit(engine, {.prompt = {1, 2}, .max_new_tokens = 62}).ending.get();
    EXPECT_EQ(longest.answer.finish, Finish::length);
    EXPECT_EQ(longest.stats.steps, 62) << "no part of a refused batch ran";
}

TEST(Engine, LimitsTheQueue) {
    Gate gate;
    Engine engine(executor(gate.hook()), {.max_queued = 1});
    const Engine::Submission one = unheard(long_request());
    engine.submit({one, one});
    gate.wait_until_reached();

    EXPECT_THROW(engine.submit({one, one}), QueueFull);
    EXPECT_NO_THROW(engine.submit({one}));
    EXPECT_THROW(engine.submit({one}), QueueFull);
    gate.open();
}

TEST(Engine, ATenantUnderItsShareOfTheQueueIsTakenThoughAnotherHasFilledIt) {
    Gate gate;
    Engine engine(executor(gate.hook()), {.max_queued = 4});
    const auto of = [](const std::string& tenant, int choices) {
        return unheard({.prompt = {1}, .max_new_tokens = 9, .tenant = tenant, .choices = choices});
    };
    engine.submit({of("hog", 100)});
    gate.wait_until_reached();

    EXPECT_THROW(engine.check_room("hog"), QueueFull);
    EXPECT_THROW(engine.submit({of("other", 4)}), QueueFull);
    EXPECT_NO_THROW(engine.submit({of("other", 3)})) << "half of two request_slots and four places";
    EXPECT_THROW(engine.check_room("other"), QueueFull);
    EXPECT_NO_THROW(engine.check_room("third"));
    gate.open();
}

TEST(QueueGate, PredictsTheShareOfTheChunkThatAPromptWillGet) {
    QueueGate gate({.max_running = 64, .max_queued = 64, .max_wait_seconds = 1e-3});
    gate.observe({.seconds = 1, .read = 1});
    gate.open("a", 16, 1000);
    gate.open("a", 1, 10);
    const auto predicts = [&](const std::string& tenant, int unread, const std::string& seconds) {
        return fails_with([&] { gate.check(tenant, 1, unread, {}); }, {"about " + seconds});
    };

    EXPECT_TRUE(predicts("a", 600, "1610.0")) << "in order, and 16 choices read their prompt once";
    EXPECT_TRUE(predicts("a", 20, "60.0")) << "after the shorter one, at half the pace";
    EXPECT_TRUE(predicts("b", 600, "1200.0")) << "at half the pace";
    EXPECT_TRUE(predicts("b", 2000, "3010.0")) << "until the other has read all";
}

/// Each mask waits until the test allows it, or its request has ended.
class StalledConstraint final : public Constraint {
public:
    std::unique_ptr<Matcher> start(std::stop_token ended) const override {
        return std::make_unique<Follower>(*this, std::move(ended));
    }

    mutable std::counting_semaphore<> begun{0};
    mutable std::counting_semaphore<> allowed{0};
    mutable std::counting_semaphore<> abandoned{0};
    bool outruns_budget = false;

private:
    class Follower final : public Matcher {
    public:
        Follower(const StalledConstraint& rules, std::stop_token ended)
            : rules_(rules), ended_(std::move(ended)) {}

        std::vector<SharedMask> masks(std::span<const TokenId> /*drafts*/) override {
            rules_.begun.release();
            while (!rules_.allowed.try_acquire_for(std::chrono::milliseconds(1))) {
                if (ended_.stop_requested()) {
                    rules_.abandoned.release();
                    fail("ended");
                }
            }
            if (rules_.outruns_budget) {
                fail("over the limit");
            }
            return {nullptr};
        }

        bool advance(TokenId /*token*/) override { return true; }

    private:
        const StalledConstraint& rules_;
        std::stop_token ended_;
    };
};

Request stalled_by(std::shared_ptr<const Constraint> constraint) {
    return {.prompt = {3, 2, 1}, .max_new_tokens = 3, .constraint = std::move(constraint)};
}

TEST(Engine, AMaskThatIsLateHoldsUpOnlyItsOwnRequest) {
    for (const bool plans_ahead : {false, true}) {
        const auto stalled = std::make_shared<StalledConstraint>();
        Engine engine(executor([] {}, plans_ahead), {});
        Ticket slow = submit(engine, stalled_by(stalled));

        const Request quick = {.prompt = {1}, .max_new_tokens = 9};
        for (int token = 0; token < 3; ++token) {
            stalled->begun.acquire();
            EXPECT_TRUE(submit(engine, quick).ending.get().answer == FakeModel::solo(quick));
            EXPECT_EQ(engine.stats().running, 1);
            stalled->allowed.release();
        }
        EXPECT_TRUE(slow.ending.get().answer == FakeModel::solo(stalled_by(nullptr)));
    }
}

TEST(Engine, WorkOnAMaskEndsWithItsRequest) {
    const auto stalled = std::make_shared<StalledConstraint>();
    Engine engine(executor(), {});
    Ticket slow = submit(engine, stalled_by(stalled));
    stalled->begun.acquire();

    engine.cancel(slow.request);
    EXPECT_EQ(slow.ending.get().answer.finish, Finish::cancelled);
    EXPECT_TRUE(stalled->abandoned.try_acquire_for(std::chrono::minutes(1)));
}

TEST(Engine, AMaskThatOutrunsItsBudgetEndsOnlyItsOwnRequest) {
    const auto stalled = std::make_shared<StalledConstraint>();
    stalled->outruns_budget = true;
    stalled->allowed.release();
    Engine engine(executor(), {});

    const Ending ending = submit(engine, stalled_by(stalled)).ending.get();
    EXPECT_EQ(ending.answer.finish, Finish::error);
    EXPECT_EQ(ending.error, "over the limit");
    EXPECT_EQ(ending.stats.used_pages, 0);
    EXPECT_EQ(submit(engine, long_request()).ending.get().answer.finish, Finish::length);
}

TEST(Engine, FindsACachedPrefixThatIsLookedUpInParts) {
    constexpr int kTokens = 20'000;
    struct Reader final : Executor {
        Capacity capacity() const override { return {1, kTokens, 10, kTokens / 10, 1, 4096}; }
        void start(const StepPlan& /*plan*/) override {}
        void give_masks(const LateMasks& /*masks*/) override {}
        StepOutput finish() override { return {.entries = {{}}}; }
    };
    Engine engine(std::make_unique<Reader>(), {});
    std::vector prompt(kTokens, 0);
    submit(engine, {.prompt = prompt}).ending.get();

    EXPECT_EQ(engine.peek({prompt}).tokens, kTokens);
    prompt[12'345] = 1;
    EXPECT_EQ(engine.peek({prompt}).tokens, 12'340);
}

TEST(Engine, RefusesARequestWhoseFirstTokenWouldComeTooLate) {
    Gate gate;
    bool stalls = false;
    Engine engine(executor([&, stall = gate.hook()] { stalls ? stall() : void(); }),
                  {.max_wait_seconds = 8});

    // The fake model says that a step of four rows takes 1.04 s.
    const auto prompt_of = [](int tokens, TokenId token) {
        return Request{.prompt = std::vector(tokens, token)};
    };
    submit(engine, prompt_of(20, 0)).ending.get();
    stalls = true;
    engine.submit({unheard(prompt_of(24, 1))});
    gate.wait_until_reached();

    try {
        engine.submit({unheard(prompt_of(20, 2))});
        ADD_FAILURE() << "20 tokens ahead and 20 of its own take 10.4 s";
    } catch (const QueueFull& refusal) {
        EXPECT_NEAR(refusal.retry_after_seconds, 2.4, 1e-6);
        EXPECT_STREQ(refusal.what(),
                     "the first token would take about 10.4 s, and the limit is 8 s "
                     "(--max-predicted-ttft)");
    }
    EXPECT_NO_THROW(engine.submit({unheard(prompt_of(22, 0))})) << "most of this one is cached";
    gate.open();
}

TEST(WaitForecast, LearnsHowOftenAPlaceComesFreeFromCrowdedStepsAlone) {
    WaitForecast forecast;
    forecast.observe({.seconds = 50, .finished = 1});
    EXPECT_EQ(forecast.seconds_to_finish(3), 0);

    for (int step = 1; step <= 400; ++step) {
        forecast.observe({.seconds = 0.5, .finished = step % 4 == 0 ? 1 : 0, .crowded = true});
    }
    EXPECT_NEAR(forecast.seconds_to_finish(3), 6, 0.3);
}

TEST(Engine, TakesABatchLargerThanTheQueueWhenIdle) {
    Engine engine(executor(), {.max_queued = 1});
    EXPECT_EQ(engine.submit(std::vector(9, unheard(long_request()))).size(), 9);
}

TEST(Engine, CancelsRunningAndQueuedRequestsWithinAStep) {
    Gate gate;
    Engine engine(executor(gate.hook()), {});
    const Request request = long_request();
    Ticket running = submit(engine, request);
    gate.wait_until_reached();
    Ticket queued = submit(engine, request);
    engine.cancel(running.request);
    engine.cancel(queued.request);
    engine.cancel(queued.request);
    gate.open();

    EXPECT_EQ(running.ending.get().answer.finish, Finish::cancelled);
    const Ending last = queued.ending.get();
    EXPECT_EQ(last.answer.finish, Finish::cancelled);
    EXPECT_EQ(last.stats.steps, 1);
    EXPECT_EQ(last.stats.used_pages, 0);
    engine.cancel(running.request);
}

TEST(Engine, AFailedStepEndsEveryRequestAndLaterOnesToo) {
    Gate gate;
    Engine engine(executor([stall = gate.hook()] {
                      stall();
                      fail("the device is gone");
                  }),
                  {});
    Ticket running = submit(engine, long_request());
    gate.wait_until_reached();
    Ticket queued = submit(engine, long_request());
    EXPECT_FALSE(engine.stats().failure);
    gate.open();

    for (const Ending& ending :
         {running.ending.get(), queued.ending.get(), submit(engine, long_request()).ending.get()}) {
        EXPECT_EQ(ending.answer.finish, Finish::error);
        EXPECT_EQ(ending.error, "the engine has failed: the device is gone");
        EXPECT_TRUE(ending.stats.failure);
        EXPECT_EQ(ending.stats.used_pages, 0);
    }
}

TEST(Engine, AListenerThatThrowsLosesOnlyItsOwnRequest) {
    Engine engine(executor(), {});
    std::promise<Finish> finish;
    engine.submit({{long_request(), [&](const Update& update, double) {
                        if (update.finish) {
                            finish.set_value(*update.finish);
                        }
                        fail("no room for the text");
                    }}});

    EXPECT_EQ(submit(engine, long_request()).ending.get().answer.finish, Finish::length);
    EXPECT_EQ(finish.get_future().get(), Finish::cancelled);
    EXPECT_FALSE(engine.stats().failure);
}

TEST(Engine, EveryListenerHearsTheEndBeforeTheEngineIsGone) {
    int ended = 0;
    {
        Engine engine(executor(), {});
        const auto count = [&](const Update& update, double) { ended += update.finish ? 1 : 0; };
        engine.submit(std::vector(200, Engine::Submission{long_request(), count}));
    }
    EXPECT_EQ(ended, 200);
}

TEST(Throughput, AveragesTheStepsOfTheLastSecondsAndFallsToZero) {
    const auto at = [](int seconds) {
        return Throughput::Clock::time_point(std::chrono::seconds(seconds));
    };
    Throughput throughput;
    throughput.add({.start = at(0), .end = at(1), .read = 900, .generated = 900});
    throughput.add({.start = at(10), .end = at(11), .read = 100, .generated = 2});
    throughput.add({.start = at(11), .end = at(14), .read = 0, .generated = 10});

    EXPECT_DOUBLE_EQ(throughput.rates(at(14)).read, 25);
    EXPECT_DOUBLE_EQ(throughput.rates(at(14)).generated, 3);
    EXPECT_DOUBLE_EQ(throughput.rates(at(20)).generated, 0);
}

}  // namespace
}  // namespace halfbyte
