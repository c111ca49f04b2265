#include <future>

#include "base/strings.h"
#include "server/api_fixture.h"

namespace halfbyte {
namespace {

/// The parameters are a route, and whether the request streams.
class Leaving : public Api, public testing::WithParamInterface<std::tuple<const char*, bool>> {
protected:
    void ask_for_no_end(int prompt_tokens = 3) {
        const auto [path, stream] = GetParam();
        const std::string text(prompt_tokens, 'x');
        Json body = {{"stream", stream},
                     {"max_tokens", 50'000},
                     {"ignore_eos", true},
                     {"sampling_params", {{"max_new_tokens", 50'000}, {"ignore_eos", true}}}};
        body.update(Json::parse("{" + input_for(path, text) + "}"));
        client->send_post(path, body.dump());
    }

    /// With the engine paused inside a step.
    void leave_and_expect(int still_running) {
        const std::int64_t steps = model.engines.stats().steps;
        client.reset();
        ASSERT_TRUE(eventually([&] { return metric("num_aborted_requests_total") == 1; }));

        model.executor.pause_after(2);
        EXPECT_TRUE(eventually([&] {
            const EngineStats stats = model.engines.stats();
            return stats.running == still_running && stats.queued == 0;
        }));
        EXPECT_LE(model.engines.stats().steps, steps + 2);
    }

    std::optional<Client> client{server->port()};
};

TEST_P(Leaving, WhileQueued) {
    model.executor.pause_after(1);
    const Client others(server->port());
    others.send_post(kCompletions, request(kCompletions, R"("n": 2, "ignore_eos": true)"));
    model.executor.wait_until_paused();
    ask_for_no_end();
    ASSERT_TRUE(eventually([&] { return metric("num_queue_reqs") == 1; }));
    leave_and_expect(2);
}

TEST_P(Leaving, InPrefill) {
    model.executor.pause_after(2);
    ask_for_no_end(500);
    model.executor.wait_until_paused();
    EXPECT_GT(metric("token_usage"), 0);
    leave_and_expect(0);
    EXPECT_TRUE(eventually([&] { return metric("num_used_tokens") == 0; }));
}

TEST_P(Leaving, InDecode) {
    model.executor.pause_after(10);
    ask_for_no_end();
    ASSERT_TRUE(eventually([&] { return metric("generation_tokens_total") == 10; }));
    model.executor.wait_until_paused();
    EXPECT_EQ(metric("num_running_reqs"), 1);
    leave_and_expect(0);
    EXPECT_TRUE(eventually([&] { return metric("num_used_tokens") == 0; }));
}

INSTANTIATE_TEST_SUITE_P(Routes, Leaving,
                         testing::Combine(testing::ValuesIn(kGenerationPaths), testing::Bool()));

TEST_F(Api, NoChunkComesBeforeTheFirstTokenAndHealthAnswersMeanwhile) {
    model.executor.pause_after(0);
    Client client(server->port());
    client.send_post(kChat, request(kChat, R"("stream": true)"));
    model.executor.wait_until_paused();
    EXPECT_EQ(client.read_head().status, 200);
    EXPECT_EQ(get("/health").status, 200);
    server->stop();
    EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(Api, StoppingCancelsOpenRequests) {
    model.executor.pause_after(1);
    const Client client(server->port());
    client.send_post(kCompletions,
                     request(kCompletions, R"("max_tokens": 50000, "ignore_eos": true)"));
    model.executor.wait_until_paused();
    server.reset();
    model.executor.pause_after(2);
    EXPECT_TRUE(eventually([&] { return model.engines.stats().running == 0; }));
}

TEST_F(Api, WhileItDrainsItIsLiveButNotReady) {
    model.executor.pause_after(0);
    Client open(server->port());
    open.send_post(kChat, request(kChat, R"("stream": true)"));
    model.executor.wait_until_paused();

    auto stopping = std::async(std::launch::async, [&] { server->stop(std::chrono::hours(1)); });
    EXPECT_TRUE(eventually([&] { return mentions(get("/livez").head, {"Connection: close"}); }));
    EXPECT_EQ(get("/health").status, 503);
    EXPECT_EQ(get("/ready").status, 503);
    EXPECT_EQ(get("/livez").status, 200);
    EXPECT_TRUE(mentions(post(kChat, "").head, {"503", "Retry-After", "Connection: close"}));

    model.executor.resume();
    EXPECT_EQ(open.read_answer().events().back(), "[DONE]");
    stopping.get();
}

TEST_F(Api, AFailedRequestIsAnErrorAndNeverText) {
    model.executor.inject(ScriptedExecutor::Fault::not_finite);
    const Answer answer = post(kCompletions, R"("echo": true, "logprobs": 1)");
    EXPECT_EQ(answer.status, 500);
    EXPECT_TRUE(mentions(answer.body, {"server_error"}));

    Json chunks = stream(kChat);
    ASSERT_EQ(chunks.size(), 1);
    EXPECT_EQ(chunks[0]["error"]["type"], "server_error");
    EXPECT_EQ(get("/health").status, 200);
}

TEST_F(Api, HealthFailsWithTheEngine) {
    model.executor.inject(ScriptedExecutor::Fault::throws);
    EXPECT_TRUE(mentions(post(kChat, "").body, {"server_error", "the device is gone"}));
    EXPECT_EQ(get("/health").status, 503);
}

TEST_F(Api, IsUnavailableUntilItHasAModel) {
    server.emplace(options);
    EXPECT_EQ(server->url(), fmt::format("http://127.0.0.1:{}", server->port()));
    EXPECT_EQ(get("/health").status, 503);
    EXPECT_TRUE(mentions(post(kChat, "").body, {"loading"}));
    server->serve(model.served);
    EXPECT_EQ(get("/health").status, 200);
}

TEST_F(Api, IsLiveWhileItLoads) {
    server.emplace(options);
    EXPECT_EQ(get("/livez").status, 200);
}

TEST_F(Api, UnknownRoutesAndMethodsAreRefused) {
    EXPECT_EQ(get("/v1/nothing").status, 404);
    EXPECT_TRUE(Json::parse(get("/%FF").body).contains("error"));
    const Answer answer = get(kChat);
    EXPECT_EQ(answer.status, 405);
    EXPECT_TRUE(mentions(answer.head, {"Allow: POST"}));
}

TEST_F(Api, MetricsFollowTheRequests) {
    EXPECT_EQ(metric("num_requests_total"), 0);
    model.executor.say(spell("abc"));
    ask(kChat);
    stream(kChat);

    EXPECT_EQ(metric("num_requests_total"), 2);
    EXPECT_EQ(metric("num_aborted_requests_total"), 0);
    EXPECT_EQ(metric("prompt_tokens_total"), 12);
    EXPECT_EQ(metric("cached_tokens_total"), 4);
    EXPECT_EQ(metric("generation_tokens_total"), 8);
    EXPECT_NEAR(metric("cache_hit_rate"), 4.0 / 12, 1e-6);
    EXPECT_EQ(metric("max_total_num_tokens"), 64'000);
    EXPECT_EQ(metric("queue_time_seconds_count"), 2);
    EXPECT_EQ(metric("time_to_first_token_seconds_count"), 2);
    EXPECT_EQ(metric("inter_token_latency_seconds_count"), 6);
    EXPECT_EQ(metric("e2e_request_latency_seconds_count"), 2);
    EXPECT_TRUE(mentions(get("/metrics").body, {R"(model_name="org/tiny")", R"(page_size="4")",
                                                "sglang:gen_throughput{"}));
}

}  // namespace
}  // namespace halfbyte
