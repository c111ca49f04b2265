// More than the server can take, and clients who must not hold up the others.

#include <future>
#include <latch>

#include "base/worker_pool.h"
#include "server/api_fixture.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

class Overload : public Api {
protected:
    /// Two run and two wait, until the executor resumes.
    void fill_the_queue(const Client& client, int prompt_tokens = 3) {
        model.executor.pause_after(0);
        client.send_post(kCompletions, fmt::format(R"({{"prompt": "{}", "n": 4}})",
                                                   std::string(prompt_tokens, 'x')));
        model.executor.wait_until_paused();
    }
};

TEST_F(Overload, AFullQueueIsRefusedBeforeAnyStreamByte) {
    Client first(server->port());
    fill_the_queue(first);

    const Answer refused = post(kChat, R"("stream": true)");
    EXPECT_EQ(refused.status, 429);
    EXPECT_TRUE(mentions(refused.head, {"Retry-After: 1\r", "application/json"}));
    EXPECT_TRUE(mentions(refused.body, {"rate_limit_error", "at most 2"}));

    model.executor.resume();
    EXPECT_EQ(first.read_answer().status, 200);
    EXPECT_EQ(post(kChat, "").status, 200);
}

TEST_F(Overload, AFullQueueIsRefusedBeforeTheBodyIsParsedOrEvenSent) {
    const Client first(server->port());
    fill_the_queue(first);
    for (const char* path : kGenerationPaths) {
        EXPECT_EQ(Client(server->port()).post(path, "not JSON").status, 429) << path;

        Client patient(server->port());
        patient.send(fmt::format(
            "POST {} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9999\r\n\r\n", path));
        EXPECT_EQ(patient.read_answer().status, 429) << path;
    }
    EXPECT_EQ(Client(server->port()).post(kChat, std::string(8 << 20, ' ')).status, 429);
    EXPECT_EQ(post("/tokenize", "").status, 200);
}

TEST(PredictedWait, OverTheLimitIsRefusedWithTheTimeToComeBack) {
    auto executor = std::make_unique<ScriptedExecutor>();
    executor->claim_step_seconds(1);
    ScriptedModel model(std::move(executor), {.max_wait_seconds = 5});
    Server server({.port = 0});
    server.serve(model.served);

    // Of 20 steps of prompt, 3 have been handed out.
    model.executor.pause_after(2);
    Client first(server.port());
    first.send_post(kCompletions, Json({{"prompt", std::vector(20 * 16, 7)}}).dump());
    model.executor.wait_until_paused();

    // It is too long to pass the first.
    const std::string second = Json({{"prompt", std::vector(10 * 16, 8)}}).dump();
    const Answer refused = Client(server.port()).post(kCompletions, second);
    EXPECT_TRUE(mentions(refused.head, {"429", "Retry-After: 17\r"}));
    EXPECT_TRUE(mentions(refused.body, {"27.0 s", "limit is 5 s"}));

    model.executor.resume();
    EXPECT_EQ(first.read_answer().status, 200);
}

TEST(PredictedWait, IsRoundedUpToWhatClientsHeed) {
    for (const auto& [predicted, told] : {std::pair{0.0, 1}, {1.1, 2}, {1e9, 60}}) {
        try {
            throw QueueFull("full", predicted);
        } catch (const QueueFull&) {
            EXPECT_EQ(current_api_error().retry_after_seconds, told);
        }
    }
}

TEST_F(Overload, ProbesPassThroughoutALongPrefillWithAFullQueue) {
    Client first(server->port());
    fill_the_queue(first, 30 * ScriptedExecutor::kCapacity.chunk_size);
    for (int step = 0; step < 25; ++step) {
        for (const char* path : {"/health", "/health_generate", "/livez"}) {
            ASSERT_EQ(get(path).status, 200) << path;
        }
        model.executor.pause_after(1);
        model.executor.wait_until_paused();
    }
    EXPECT_EQ(metric("generation_tokens_total"), 0);
    model.executor.resume();
    EXPECT_EQ(first.read_answer().status, 200);
}

TEST_F(Overload, AReaderWhoTakesNothingDelaysNobody) {
    // Its stream is far more than the sockets hold, and it is never dropped.
    options.limits.unread_bytes = 1 << 30;
    options.limits.stall_timeout = std::chrono::hours(1);
    model.served.name = std::string(20'000, 'm');
    restart();
    const Client stalled(server->port());
    stalled.send_post(kCompletions, request(kCompletions, R"("max_tokens": 1000, "stream": true,
                                                             "ignore_eos": true)"));
    ASSERT_TRUE(eventually([&] { return model.engines.stats().steps == 1000; }));

    EXPECT_FALSE(stream(kChat).empty());
    EXPECT_TRUE(eventually([&] { return model.engines.stats().used_pages == 0; }));
}

TEST_F(Overload, AConnectionTooManyGets429ButMayProbe) {
    options.limits.connections = 1;
    restart();
    Client busy(server->port());
    fill_the_queue(busy);

    const Answer refused = get("/v1/models");
    EXPECT_TRUE(mentions(refused.head, {"429", "Retry-After", "Connection: close"}));
    EXPECT_TRUE(mentions(refused.body, {"limit of 1 connections"}));
    EXPECT_EQ(get("/health").status, 200);
    model.executor.resume();
    EXPECT_EQ(busy.read_answer().status, 200);
}

TEST_F(Overload, AGrammarThatIsTooSlowIsRefused) {
    options.limits.grammar.compile_time = {};
    restart();
    EXPECT_TRUE(mentions(post(kChat, R"("json_schema": "{}")").body, {"limit of 0 ms"}));
}

TEST_F(Overload, ASmallBodyCannotAskForALargeText) {
    options.limits.body_bytes = 1000;
    restart();
    const std::string ids = Json(std::vector(100, kEndToken)).dump();  // 13 bytes each
    for (const Answer& answer : {post("/detokenize", R"("tokens": )" + ids),
                                 post(kCompletions, R"("echo": true, "prompt": )" + ids)}) {
        EXPECT_EQ(answer.status, 400);
        EXPECT_TRUE(mentions(answer.body, {"1300 bytes", "limit of 1000"}));
    }
    EXPECT_EQ(post(kCompletions, R"("prompt": )" + ids).status, 200);
}

TEST_F(Overload, ALongNamespaceIsNotCopiedIntoEachOfItsTools) {
    chat_template = ChatTemplate::load("models/tiny-glm");
    model.served.markup = detect_markup(*chat_template);
    restart();
    const auto with_name_of = [&](int bytes) {
        return post("/v1/responses", fmt::format(R"("tools": [{{"type": "namespace", "name": "{}",
                                        "tools": [{{"type": "function", "name": "f"}}]}}])",
                                                 std::string(bytes, 'x')));
    };
    EXPECT_EQ(with_name_of(256).status, 200);
    EXPECT_TRUE(mentions(with_name_of(257).body, {"tools[0].name", "limit of 256"}));
}

TEST(WorkerPool, OneClientCannotTakeEveryThread) {
    std::latch release(1);
    std::promise<void> served;
    WorkerPool pool(3);
    for (int i = 0; i < 10; ++i) {
        pool.post([&] { release.wait(); }, "greedy");
    }
    pool.post([&] { served.set_value(); }, "modest");
    EXPECT_EQ(served.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
    release.count_down();
}

TEST(WorkerPool, ClientsTakeTurns) {
    std::latch blocked(2);
    std::array<std::latch, 2> release{std::latch(1), std::latch(1)};
    std::latch done(5);
    std::string order;
    WorkerPool pool(2);
    for (int i = 0; i < 2; ++i) {
        pool.post(
            [&, i] {
                blocked.count_down();
                release[i].wait();
            },
            std::to_string(i));
    }
    blocked.wait();

    for (const char client : std::string("aaabb")) {
        pool.post(
            [&, client] {
                order += client;
                done.count_down();
            },
            {client});
    }
    release[0].count_down();
    done.wait();
    EXPECT_EQ(order, "ababa");
    release[1].count_down();
}

}  // namespace
}  // namespace halfbyte
