// From a body to the engine: memory, pools and the names of limits.

#include <deque>

#include "server/api_fixture.h"
#include "support/temp_folder.h"
#include "text/jinja/budget.h"

namespace halfbyte {
namespace {

class Intake : public Api {
protected:
    ~Intake() override {
        server.reset();
        jinja::render_limits = {};
    }

    /// Its render outlasts any test if the last message is "spin".
    void serve_a_template_that_can_spin() {
        jinja::render_limits.steps = std::size_t{1} << 50;
        chat_template = ChatTemplate::load(kTinyModel, folder.write("spin.jinja", R"(
            {%- if messages[-1].content == 'spin' %}{% for i in range(99999) %}
            {%- for j in range(99999) %}{% endfor %}{% endfor %}{% endif %}
            {%- for message in messages %}{{ message.content }}{% endfor %})"));
        restart();
    }

    static std::string spinning_chat(std::size_t padding) {
        return request(
            kChat,
            fmt::format(R"("messages": [{{"role": "user", "content": "spin"}}], "user": "{}")",
                        std::string(padding, 'x')));
    }

    TempFolder folder;
};

TEST_F(Intake, SlowSmallBodiesHoldUpNoQuickOneAndEndWithTheirClients) {
    serve_a_template_that_can_spin();
    const std::size_t idle = server->budget().held();
    std::deque<Client> slow;
    for (int i = 0; i < 13; ++i) {
        slow.emplace_back(server->port()).send_post(kChat, spinning_chat(0));
    }
    ASSERT_TRUE(eventually([&] { return server->budget().held() > idle; }));
    EXPECT_EQ(post("/tokenize", "").status, 200);
    EXPECT_EQ(get("/metrics").status, 200);

    slow.clear();
    EXPECT_TRUE(eventually([&] { return server->budget().held() == idle; }));
}

TEST_F(Intake, StoppingEndsARender) {
    serve_a_template_that_can_spin();
    const Client slow(server->port());
    slow.send_post(kChat, spinning_chat(300'000));
    ASSERT_TRUE(eventually([&] { return server->budget().held() > 800'000; }));
    server->stop();
    EXPECT_LT(server->budget().held(), 300'000);
}

TEST_F(Intake, TheBodyAndItsTreeAreFreedOnceTheEngineHasTheRequest) {
    model.executor.pause_after(0);
    const Client client(server->port());
    client.send_post(kChat, request(kChat, fmt::format(R"("max_tokens": 1, "user": "{}")",
                                                       std::string(2 << 20, 'x'))));
    model.executor.wait_until_paused();
    EXPECT_GT(server->budget().peak(), 4 << 20);
    EXPECT_LT(metric("buffered_bytes"), 1 << 20);
    EXPECT_EQ(metric("max_buffered_bytes"), options.limits.buffered_bytes);
}

TEST_F(Intake, SeveralTenantsCannotFlushWithoutAnAdmin) {
    options.keys.tenants = {"alice", "bob"};
    restart();
    for (const char* path : {"/flush_cache", "/reset_prefix_cache"}) {
        const Answer answer = get(path, "x-api-key: alice\r\n");
        EXPECT_EQ(answer.status, 403);
        EXPECT_TRUE(mentions(answer.body, {"--admin-api-key"}));
    }
}

TEST_F(Intake, ARefusalAtALimitNamesItsFlag) {
    Limits& limits = options.limits;
    limits.messages = limits.tools = limits.prompts = limits.choices = limits.logit_biases = 1;
    limits.stop_strings = limits.stop_string_bytes = limits.stop_tokens = limits.cache_salt_bytes =
        1;
    restart();
    for (const auto& [path, fields, flag] : {
             std::tuple{kChat, R"("messages": [1, 2])", "--max-messages"},
             {"/v1/messages", R"("messages": [1, 2])", "--max-messages"},
             {"/v1/responses", R"("input": [1, 2])", "--max-messages"},
             {kChat, R"("tools": [1, 2])", "--max-tools"},
             {kCompletions, R"("prompt": ["a", "b"])", "--max-prompts"},
             {kChat, R"("n": 2)", "--max-choices"},
             {kChat, R"("logit_bias": {"1": 1, "2": 2})", "--max-logit-biases"},
             {kChat, R"("stop": ["a", "b"])", "--max-stop-strings"},
             {kChat, R"("stop": "ab")", "--max-stop-string-bytes"},
             {kChat, R"("stop_token_ids": [1, 2])", "--max-stop-token-ids"},
             {kChat, R"("cache_salt": "ab")", "--max-cache-salt-bytes"},
             {kChat, R"("max_tokens": 60000)", "--context-length"},
             {"/v1/messages", R"("max_tokens": 60000)", "--context-length"},
         }) {
        EXPECT_TRUE(mentions(post(path, fields).body, {flag}));
    }
}

TEST(DefaultBudget, GrowsWithTheModelUpToAPartOfTheMachine) {
    constexpr std::size_t kGiB = 1 << 30;
    EXPECT_EQ(default_budget(std::size_t{4096} * 256, 64 * kGiB), 320 << 20);
    EXPECT_EQ(default_budget(std::size_t{64} << 20, 64 * kGiB), 3 * kGiB);
    EXPECT_EQ(default_budget(std::size_t{64} << 20, 4 * kGiB), kGiB);
}

}  // namespace
}  // namespace halfbyte
