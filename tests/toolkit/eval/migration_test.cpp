// Resuming from what release 0.1.0 wrote about a local model.

#include <gtest/gtest.h>

#include <atomic>

#include "base/files.h"
#include "server/http/http.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/eval/ask.h"
#include "toolkit/eval/journal.h"
#include "toolkit/eval/migration.h"
#include "toolkit/eval/run_file.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte::eval {
namespace {

namespace fs = std::filesystem;

class ReleasedResult : public testing::Test {
protected:
    /// The model answers 14 to everything, which is right for the one question that is left.
    TaskRun resume(const Settings& system) {
        const Task task = gsm8k_task({.data = data, .chat = true});
        TaskRun run = new_run(task, {});
        run.model = "mxfp4";
        run.system = system;
        run.system.emplace("checkpoint", "13805fc09cbc70f9");
        run.system.emplace("activations", "wide; the checkpoint asks for FP4");

        Journal journal(result_file, run, Resume::if_proven);
        Endpoint endpoint({.base_url = fmt::format("127.0.0.1:{}", server.port())}, "");
        ask_questions(task, {}, 1, endpoint, run,
                      [&](const GradedAnswer& answer) { journal.add(answer); });
        if (!killed) {
            journal.finish();
        }
        return run;
    }

    void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
        asked += request.path == "/v1/models" ? 0 : 1;
        exchange->respond({200, R"({"data": [{"id": "m"}],
                                    "choices": [{"message": {"content": "#### 14"}}]})"});
    }

    TempFolder folder;
    const std::string saved = read_file(kSavedFiles / "gsm8k-quantized.json");
    const fs::path result_file = folder.write("result.json", saved);
    std::string data = kSavedFiles / "decimals.csv";
    bool killed = false;
    std::atomic<int> asked = 0;

    const Limits limits{};
    HttpServer server{
        "127.0.0.1", 0, limits, {.request = std::bind_front(&ReleasedResult::handle, this)}};
};

TEST_F(ReleasedResult, OfAQuantizedCheckpointGoesOnAndIsGradedAgain) {
    ASSERT_FALSE(read_run(result_file).answers[0].grades[0].correct);  // 2, where the key has 2.0
    resume({});
    EXPECT_EQ(asked, 1);

    const TaskRun run = read_run(result_file);
    EXPECT_EQ(accuracy(score_questions(run), 0).value, 1);
    EXPECT_EQ(run.answers.size(), 4);
    EXPECT_TRUE(run.system.contains("activations"));
}

TEST_F(ReleasedResult, DoesNotGoOnWithOtherActivations) {
    const Settings fp4 = {{"activation-dtype", "fp4"}, {"activations", "FP4 into MXFP4 weights"}};
    EXPECT_TRUE(fails_with([&] { resume(fp4); }, {"activation-dtype is not set in the file"}));
    EXPECT_EQ(read_file(result_file), saved);
}

TEST_F(ReleasedResult, LosesOnlyItsAnswerToARowOfTotals) {
    data = kSavedFiles / "totals.csv";
    folder.write("result.json", read_file(kSavedFiles / "gsm8k-totals.json"));
    ASSERT_EQ(read_run(result_file).answers.size(), 3);
    EXPECT_EQ(resume({}).answers.size(), 2);
    EXPECT_EQ(asked, 0);
}

TEST_F(ReleasedResult, IsSetAsideAndAskedAgainOnceIfItsModelRanWrongly) {
    for (const char* change : {"rope-theta", "bos", "thinking"}) {
        folder.write("result.json", saved);
        asked = 0;
        killed = true;
        resume({{change, "new"}});
        killed = false;
        EXPECT_EQ(resume({{change, "new"}}).answers[0].response, "#### 14");
        EXPECT_EQ(asked, 4);
        EXPECT_EQ(read_file(folder / "result.json.earlier"), saved);
    }
}

TEST_F(ReleasedResult, UnfinishedKeepsNoOutdatedAnswerInItsJournal) {
    killed = true;
    resume({});
    resume({{"bos", "added"}});
    EXPECT_EQ(resume({{"bos", "added"}}).answers[0].response, "#### 14");
    EXPECT_EQ(asked, 1 + 4);
}

TEST(ChangesSinceTheRelease, AreNamedOnlyWhereTheyApply) {
    const TempFolder model("tests/fixtures/models/qwen3-moe-wide");
    const auto changes = [&](bool chat, const char* extra_body = "") {
        return changes_since_release(model.path(), {.chat = chat}, {.extra_body = extra_body});
    };
    EXPECT_TRUE(changes(false).empty());
    EXPECT_TRUE(changes(true, R"({"chat_template_kwargs": {"enable_thinking": false}})").empty());
    EXPECT_TRUE(changes(true, R"({"reasoning_effort": "low"})").contains("thinking"));

    model.write("tokenizer_config.json",
                R"({"tokenizer_class": "LlamaTokenizerFast", "bos_token": "$"})");
    EXPECT_TRUE(changes(false).contains("bos"));
    EXPECT_TRUE(changes(true).empty());

    model.write("config.json", read_file(kSavedFiles / "unfinished/two-ropes-config.json"));
    EXPECT_EQ(changes(true), (Settings{{"rope-theta", "1000000"}}));
    model.write("config.json", R"({"rope_theta": 500, "rope_scaling": {"factor": 2},
                                   "rope_parameters": {"rope_theta": 500}})");
    EXPECT_TRUE(changes(true).empty());
}

}  // namespace
}  // namespace halfbyte::eval
