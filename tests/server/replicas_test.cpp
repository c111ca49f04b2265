#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "server/api_fixture.h"
#include "server/server.h"
#include "support/client.h"
#include "support/scripted_model.h"
#include "text/chat_template.h"

namespace halfbyte {
namespace {

class TwoReplicas : public testing::Test {
protected:
    TwoReplicas() {
        server.serve({.name = "tiny",
                      .engines = engines,
                      .tokenizer = tiny_tokenizer(),
                      .chat_template = &*chat_template,
                      .defaults = {.stop_tokens = {kEndToken}}});
    }

    static std::vector<std::unique_ptr<Executor>> executors() {
        std::vector<std::unique_ptr<Executor>> both(2);
        std::ranges::generate(both, [] { return std::make_unique<ScriptedExecutor>(); });
        return both;
    }

    Answer post(std::string_view path, std::string_view pin, std::string_view fields = "") {
        const std::string body =
            fmt::format(R"({{"max_tokens": 4, {} {}}})", fields, input_for(path, "hi"));
        return Client(server.port())
            .post(path, body, pin.empty() ? "" : fmt::format("X-Data-Parallel-Rank: {}\r\n", pin));
    }

    Replicas engines{executors(), {}};
    std::optional<ChatTemplate> chat_template = ChatTemplate::load(kTinyModel);
    Server server{{.port = 0}};
};

TEST_F(TwoReplicas, APinHoldsOnEveryGenerationRoute) {
    for (const char* path : {"/v1/chat/completions", "/v1/completions", "/generate", "/v1/messages",
                             "/v1/responses"}) {
        EXPECT_EQ(post(path, "1").status, 200) << path;
        EXPECT_EQ(post(path, "1", R"("routed_dp_rank": 0,)").status, 200) << path;
        EXPECT_EQ(post(path, "", R"("routed_dp_rank": 1, "data_parallel_rank": 0,)").status, 200);
        EXPECT_EQ(post(path, "", R"("data_parallel_rank": 1,)").status, 200) << path;

        for (const char* wrong : {"9", "-1", "one"}) {
            const Answer refusal = post(path, wrong);
            EXPECT_EQ(refusal.status, 400) << path;
            EXPECT_THAT(refusal.body, testing::HasSubstr("from 0 to 1"));
        }
        EXPECT_EQ(post(path, "", R"("routed_dp_rank": 2,)").status, 400) << path;
    }
    EXPECT_EQ(engines[0].stats().steps, 0);
    EXPECT_GT(engines[1].stats().steps, 0);
}

TEST_F(TwoReplicas, ShareABatchAndReportApart) {
    const Answer answer = Client(server.port()).post("/generate", R"({"text": ["a", "b"]})");
    EXPECT_THAT(answer.body, testing::HasSubstr(R"("dp_rank":0)"));
    EXPECT_THAT(answer.body, testing::HasSubstr(R"("dp_rank":1)"));

    EXPECT_THAT(Client(server.port()).get("/metrics").body,
                testing::HasSubstr(R"(sglang:num_queue_reqs{model_name="tiny",dp_rank="1"} 0)"));
    EXPECT_THAT(Client(server.port()).get("/server_info").body,
                testing::HasSubstr(R"("dp_size":2)"));
}

}  // namespace
}  // namespace halfbyte
