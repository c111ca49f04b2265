// Asking, failing and resuming, against a server whose every reply a test scripts.

#include "toolkit/eval/ask.h"

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>

#include "base/files.h"
#include "server/http/http.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/eval/journal.h"
#include "toolkit/eval/run_file.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte::eval {
namespace {

HttpResponse says(std::string_view message, std::string_view finish = "stop") {
    return {200, fmt::format(R"({{"choices": [{{"message": {}, "finish_reason": "{}"}}]}})",
                             message, finish)};
}

const HttpResponse kRight = says(R"({"content": "#### 7"})");

class Asking : public testing::Test {
protected:
    /// The questions are "Q0" and so on, and each answer is 7.
    Task sevens(int count) {
        std::string lines = "question,answer\n";
        for (int i = 0; i < count; ++i) {
            lines += fmt::format("Q{},7\n", i);
        }
        return gsm8k_task({.data = folder.write("test.csv", lines), .chat = true});
    }

    TaskRun ask(const Task& task, int concurrency = 4, Resume resume = Resume::if_proven) {
        Endpoint endpoint({.base_url = fmt::format("127.0.0.1:{}", server.port()),
                           .api_key = "secret-key",
                           .timeout = std::chrono::seconds(timeout),
                           .retries = 2,
                           .retry_delay = std::chrono::milliseconds(1)},
                          "");
        TaskRun run = new_run(task, decoding);
        run.model = endpoint.model();
        run.system = endpoint.identity();
        Journal journal(result_file, run, resume);
        ask_questions(task, decoding, concurrency, endpoint, run,
                      [&](const GradedAnswer& answer) { journal.add(answer); });
        journal.finish();
        return run;
    }

    void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
        const std::lock_guard lock(mutex);
        if (dead || request.path == "/v1/models") {
            exchange->respond(
                {dead ? 502 : 200,
                 fmt::format(R"({{"data": [{{"id": "m", "max_model_len": 9000, {}}}]}})", origin)});
            return;
        }
        bodies.push_back(request.body);
        held.emplace_back(exchange,
                          reply(std::stoi(request.body.substr(request.body.find('Q') + 1))));
        if (held.size() == batch) {
            for (const auto& [waiting, response] : std::exchange(held, {})) {
                waiting->respond(response);
            }
        }
    }

    TempFolder folder;
    const std::filesystem::path result_file = folder / "result.json";
    Decoding decoding;
    int timeout = 60;
    std::string origin = R"("owned_by": "halfbyte", "created": 1000)";

    std::function<HttpResponse(int question)> reply = [](int /*question*/) { return kRight; };
    std::size_t batch = 1;  // no reply goes out until this many requests are open
    std::atomic<bool> dead = false;
    std::mutex mutex;
    std::vector<std::string> bodies;

    const Limits limits{};
    HttpServer server{"127.0.0.1", 0, limits, {.request = std::bind_front(&Asking::handle, this)}};
    std::vector<std::pair<std::shared_ptr<Exchange>, HttpResponse>> held;
};

TEST_F(Asking, OnlyAWholeFinalAnswerIsRight) {
    const std::vector<HttpResponse> replies = {
        says(R"({"content": "#### 1</think>#### 7"})"),
        says(R"({"reasoning_content": "#### 1", "content": [{"text": "#### 7"}]})"),
        says(R"({"reasoning_content": "#### 7", "content": null})"),
        says(R"({"content": "<think>#### 7"})"),
        says(R"({"content": "#### 7"})", "length"),
        says(R"({"content": "#### 7"})", "abort"),
        {400, R"({"error": {"message": "Too long for secret-key"}})"},
        {200, "<html>"},
    };
    reply = [&](int question) { return replies[question]; };
    ask(sevens(8));

    const TaskRun run = read_run(result_file);
    for (int i = 0; i < 8; ++i) {
        EXPECT_EQ(run.answers[i].grades[0].correct, i < 2) << i;
    }
    EXPECT_TRUE(mentions(format_run(run), {"gsm8k on m", "0.250 (0.071 to 0.591)",
                                           "1 truncated, 3 failed", "HTTP 400: Too long for ***"}));
    EXPECT_EQ(bodies.size(), 8);
}

TEST_F(Asking, OnlyHarmonysFinalChannelIsGraded) {
    const std::string analysis = "<|channel|>analysis<|message|>#### 1<|end|>";
    const std::vector<std::string> contents = {
        analysis + "<|start|>assistant<|channel|>final<|message|>#### 7<|return|>",
        "analysisPerhaps #### 1assistantfinal#### 7",
        "analysis shows that it is #### 7",
        "<|channel|>analysis<|message|>#### 7",
        "analysisPerhaps #### 7 assistantfinal#### 1",
    };
    reply = [&](int question) { return says(R"({"content": ")" + contents[question] + "\"}"); };
    ask(sevens(5));

    const TaskRun run = read_run(result_file);
    EXPECT_EQ(run.answers[0].response, "#### 7");
    for (int i = 0; i < 5; ++i) {
        EXPECT_EQ(run.answers[i].grades[0].correct, i < 3) << i;
    }
}

TEST_F(Asking, AResultHoldsNoKeyAndOpensWhateverTheModelSaid) {
    const std::vector<HttpResponse> replies = {says(R"({"content": "7\n\u0303"})"),
                                               {200, R"({"error": "No credit for secret-key"})"}};
    reply = [&](int question) { return replies[question]; };
    ask(sevens(2));

    const TaskRun run = read_run(result_file);
    EXPECT_EQ(run.answers[0].response, "7\n\u0303");
    EXPECT_TRUE(mentions(run.answers[1].error, {"No credit for ***"}));
}

TEST_F(Asking, RequestsAreConcurrentAndCarryTheFlags) {
    batch = 6;
    decoding = {.temperature = 0.5, .extra_body = R"({"top_k": 3, "model": null})"};
    EXPECT_EQ(ask(sevens(12), 6).count(AnswerFinish::whole), 12);
    EXPECT_TRUE(mentions(bodies[0], {R"("temperature":0.5)", R"("top_k":3)", R"("seed":)"}));
    EXPECT_FALSE(mentions(bodies[0], {"model"}));
    EXPECT_FALSE(mentions(bodies[0], {"max_tokens"}));  // the default would pass the context's end
}

TEST_F(Asking, OverloadIsRetriedAndSilenceTimesOut) {
    reply = [&](int /*question*/) { return bodies.size() < 3 ? HttpResponse{429} : kRight; };
    EXPECT_TRUE(ask(sevens(1)).answers[0].grades[0].correct);

    batch = 2;
    timeout = 1;
    EXPECT_EQ(ask(sevens(2)).answers[1].error, "Timeout was reached");
}

TEST_F(Asking, ARefusalOfEverythingIsAnErrorAndLeavesNoFile) {
    reply = [](int /*question*/) { return HttpResponse{401}; };
    EXPECT_TRUE(fails_with([&] { ask(sevens(1)); }, {"401", "--api-key"}));
    reply = [](int /*question*/) { return HttpResponse{400, R"({"detail": "No template"})"}; };
    EXPECT_TRUE(fails_with([&] { ask(sevens(3)); }, {"every request failed", "No template"}));
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(Asking, ResumesAfterTheServerDiesAndAnEntryIsTorn) {
    reply = [&](int question) {
        dead = question == 9;
        return kRight;
    };
    EXPECT_TRUE(fails_with([&] { ask(sevens(100), 1); }, {"does not answer"}));
    EXPECT_FALSE(std::filesystem::exists(result_file));

    const std::filesystem::path journal = folder / "result.json.partial";
    std::filesystem::resize_file(journal, std::filesystem::file_size(journal) - 20);
    dead = false;
    reply = [](int /*question*/) { return kRight; };
    ask(sevens(100));
    EXPECT_EQ(bodies.size(), 10 + 91);
    EXPECT_FALSE(std::filesystem::exists(journal));

    const std::string resumed = read_file(result_file);
    ask(sevens(100), 4, Resume::never);
    EXPECT_EQ(bodies.size(), 201);
    EXPECT_EQ(read_file(result_file), resumed);
}

TEST_F(Asking, AFinishedRunGrowsAndAsksItsFailuresAgain) {
    reply = [](int question) { return question == 1 ? HttpResponse{400} : kRight; };
    ask(sevens(3));
    reply = [](int /*question*/) { return kRight; };
    EXPECT_EQ(ask(sevens(5)).count(AnswerFinish::whole), 5);
    EXPECT_EQ(bodies.size(), 3 + 3);
}

TEST_F(Asking, ResumesOnAServerThatMayBeAnotherOnlyIfTheUserVouches) {
    const auto refuses = [&](int questions) {
        return fails_with([&] { ask(sevens(questions)); }, {"--resume", "--restart"});
    };
    ask(sevens(2));
    origin = R"("owned_by": "halfbyte", "created": 1001)";
    EXPECT_TRUE(refuses(3));
    ask(sevens(3), 4, Resume::vouched);
    ask(sevens(4));
    EXPECT_EQ(bodies.size(), 4);

    // Elsewhere that is the date of a model's name. The file is then as release 0.1.0 wrote it.
    origin = R"("owned_by": "another", "created": 1001)";
    EXPECT_TRUE(refuses(5));
    ask(sevens(5), 4, Resume::vouched);
    EXPECT_TRUE(refuses(6));
    origin = R"("owned_by": "halfbyte", "created": 1001)";
    EXPECT_TRUE(refuses(6));
    ask(sevens(6), 4, Resume::vouched);
    EXPECT_EQ(bodies.size(), 6);

    decoding.temperature = 1;
    EXPECT_TRUE(fails_with([&] { ask(sevens(6), 4, Resume::vouched); }, {"temperature"}));
}

TEST_F(Asking, NoOtherRunsAnswersAreMixedInOrLost) {
    ask(sevens(3));
    const std::string before = read_file(result_file);
    EXPECT_TRUE(fails_with([&] { ask(sevens(2)); }, {"does not ask for", "--restart"}));
    decoding.temperature = 1;
    EXPECT_TRUE(fails_with([&] { ask(sevens(3)); }, {"temperature is 0 in the file and 1"}));
    EXPECT_EQ(read_file(result_file), before);

    TaskRun other = new_run(sevens(3), decoding);
    const Journal running(result_file, other, Resume::never);
    EXPECT_TRUE(fails_with([&] { ask(sevens(3), 4, Resume::never); }, {"another run is writing"}));
    EXPECT_TRUE(fails_with([&] { Journal(folder / "test.csv", other, Resume::never); },
                           {"is not a result"}));
}

TEST_F(Asking, AGpqaQuestionIsNeverPrintedOrStored) {
    const std::string data = folder.write(
        "gpqa.csv",
        "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
        "Q0 about hidden zebras,a,b,c,d\nQ1 about hidden zebras,a,b,c,d\n");
    reply = [&](int question) {
        return question == 0 ? says(R"({"content": "On hidden zebras. Answer: B"})")
                             : HttpResponse{422, bodies.back()};
    };
    const std::string table = format_run(ask(gpqa_task({.data = data}, 0)));
    EXPECT_TRUE(mentions(table, {"2 questions, 8 answers", "4 x HTTP 422"}));
    EXPECT_FALSE(mentions(table + read_file(result_file), {"zebra"}));
}

TEST(SavedRuns, OpenWhole) {
    const TempFolder folder;
    for (const char* name : {"gsm8k.json", "recall.json"}) {
        write_run(folder / name, read_run(kSavedFiles / name));
        EXPECT_TRUE(keeps_every_line(kSavedFiles / name, folder / name));
    }
}

TEST(SavedRuns, AreResumedWithTheSameQuestions) {
    const TempFolder folder;
    std::filesystem::copy(kSavedFiles / "journal.jsonl", folder / "a.json.partial");
    const Task task = gsm8k_task({.data = "models/tiny-glm/problems.jsonl", .chat = true});
    TaskRun run = new_run(task, {.max_tokens = 62});
    run.model = "bf16";
    run.system = {{"checkpoint", "d55a1a55fc182350"}};
    const Journal journal(folder / "a.json", run, Resume::if_proven);

    ASSERT_EQ(run.answers.size(), 2);
    EXPECT_EQ(run.answers[0].question, task.questions[0].id);
    EXPECT_EQ(run.answers[0].finish, AnswerFinish::truncated);
    EXPECT_TRUE(run.answers[1].grades[1].correct);

    folder.write("b.json.partial", "{\"format\": \"halfbyte-eval\", \"version\": 2}\n");
    EXPECT_TRUE(
        fails_with([&] { Journal(folder / "b.json", run, Resume::if_proven); }, {"has version 2"}));
}

}  // namespace
}  // namespace halfbyte::eval
