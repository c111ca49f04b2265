#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte::eval {
namespace {

const std::string kProblems = R"({"question": "One?", "answer": "So.\n#### 1"}
{"question": "Two?", "answer": "Thus.\n#### 2,000"}
{"question": "Three?", "answer": -3}
)";

const std::string kChoices =
    "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n";

std::string extracted(const Task& task, int metric, std::string_view response) {
    return task.metrics[metric].grade(response, "A").extracted.value_or("none");
}

TEST(Gsm8k, PromptsFollowTheProtocol) {
    const TempFolder folder;
    const std::string data = folder.write("test.jsonl", kProblems);

    const Task shots = gsm8k_task({.data = data, .shots = 2});
    ASSERT_EQ(shots.questions.size(), 1);
    EXPECT_EQ(shots.questions[0].prompt,
              "Question: Two?\nAnswer: Thus.\n#### 2,000\n\nQuestion: Three?\nAnswer: #### -3\n\n"
              "Question: One?\nAnswer:");

    const Task chat = gsm8k_task({.data = data, .chat = true, .limit = 2});
    ASSERT_EQ(chat.questions.size(), 2);
    EXPECT_EQ(chat.questions[1].prompt, "Two?\nEnd your answer with #### and the number.");
    EXPECT_EQ(chat.questions[1].expected, "2000");
    EXPECT_EQ(chat.questions[0].id, shots.questions[0].id);
    EXPECT_TRUE(chat.stop.empty());
}

TEST(Gsm8k, NoQuestionIsGivenAwayOrCountedTwice) {
    const TempFolder folder;
    const std::string data = folder.write("test.jsonl", kProblems + kProblems);
    EXPECT_EQ(gsm8k_task({.data = data, .shots_file = data, .shots = 1}).questions.size(), 2);
}

TEST(Gsm8k, RefusesWhatItCannotScore) {
    const TempFolder folder;
    const std::string data = folder.write("test.jsonl", kProblems);
    EXPECT_TRUE(fails_with([&] { gsm8k_task({.data = data}); }, {"too few", "--shots-file"}));
    folder.write("test.jsonl", kProblems + R"({"question": "Four?", "answer": "It is 4"})");
    EXPECT_TRUE(fails_with([&] { gsm8k_task({.data = data}); }, {"line 4", "####"}));
}

// What lm-evaluation-harness 0.4.13 extracts.
TEST(Gsm8k, ExtractsWhatTheHarnessExtracts) {
    const TempFolder folder;
    const Task task = gsm8k_task({.data = folder.write("test.jsonl", kProblems), .shots = 0});
    for (const auto& [response, strict, flexible] : std::vector<std::array<std::string, 3>>{
             {"3 + 4\n#### 1,200.\n#### 5", "1,200.", "5"},
             {"#### $18 or #### -7", "-7", "-7"},
             {"####5 costs -$4.50, so", "none", "-$4.50,"},
             {"It is 8-3 and more...", "none", "..."},
             {"9-1 left.", "none", "-1"},
             {"#### - none.", "none", "none"},
         }) {
        EXPECT_EQ(extracted(task, 0, response), strict) << response;
        EXPECT_EQ(extracted(task, 1, response), flexible) << response;
    }
    EXPECT_TRUE(task.metrics[1].grade("It is $1,200.", "1200").correct);
    EXPECT_FALSE(task.metrics[0].grade("#### 1200.0", "1200").correct);
}

TEST(Gpqa, ShufflesFairlyAndKeepsTheKey) {
    const TempFolder folder;
    const std::string data = folder.write("a.csv", kChoices + "Which?,yes,no,never,hardly\n");
    const Task task = gpqa_task({.data = data, .repeats = 400}, 0);

    std::map<std::string, int> keys;
    std::set<std::string> prompts;
    for (const Question& question : task.questions) {
        EXPECT_TRUE(mentions(question.prompt, {"Which?\n\nA) ", question.expected + ") yes"}));
        ++keys[question.expected];
        prompts.insert(question.prompt);
    }
    EXPECT_EQ(prompts.size(), 24);
    for (const char* letter : {"A", "B", "C", "D"}) {
        EXPECT_NEAR(keys[letter], 100, 30);
    }

    folder.write("a.csv", kChoices + "Other?,a,b,c,d\nWhich?,yes,no,never,hardly\n");
    EXPECT_EQ(gpqa_task({.data = data}, 0).questions[5].prompt, task.questions[1].prompt);
    EXPECT_NE(gpqa_task({.data = data}, 1).questions[5].prompt, task.questions[1].prompt);
}

TEST(Gpqa, ExtractsByBothRules) {
    const TempFolder folder;
    const Task task = gpqa_task({.data = folder.write("a.csv", kChoices + "Q,a,b,c,d")}, 0);
    for (const auto& [response, strict, flexible] : std::vector<std::array<std::string, 3>>{
             {"The answer is open. ANSWER : $c$\nAnswer: D", "C", "D"},
             {"**Answer:** (B), as DNA shows", "none", "B"},
             {"Answer:", "none", "none"},
         }) {
        EXPECT_EQ(extracted(task, 0, response), strict) << response;
        EXPECT_EQ(extracted(task, 1, response), flexible) << response;
    }
}

/// A token for each word, and seven for the template.
int count_words(const std::string& message) {
    return static_cast<int>(std::ranges::count(message, ' ')) + 7;
}

std::vector<Question> recall(const RecallOptions& options, std::optional<int> context = {}) {
    return recall_questions(options, 0, context,
                            [](const std::string& message) { return count_words(message); });
}

TEST(Recall, MeetsEachLengthAndDepth) {
    std::set<std::string> codes;
    for (const Question& question : recall({.lengths = {200, 3001}, .samples = 2})) {
        const auto [length, depth] = *question.placement;
        const std::string& prompt = question.prompt;
        EXPECT_LE(count_words(prompt), length);
        EXPECT_GT(count_words(prompt), length - 4);
        EXPECT_TRUE(prompt.ends_with(".\nWhat is the secret code?"));

        const std::size_t place = prompt.find("The secret code is " + question.expected + ".");
        EXPECT_NEAR(100.0 * place / (prompt.size() - 50), depth, 3);
        EXPECT_EQ(question.expected.size(), 5);
        codes.insert(question.expected);
    }
    EXPECT_EQ(codes.size(), 20);
}

TEST(Recall, RefusesAServerThatDoesNotCount) {
    const auto silent = [](const std::string& /*message*/) { return 0; };
    EXPECT_TRUE(
        fails_with([&] { recall_questions({.lengths = {1000}}, 0, {}, silent); }, {"usage"}));
}

TEST(Recall, KeepsWithinTheContext) {
    EXPECT_EQ(recall({}, 8192).back().placement->length, 4096);
    EXPECT_EQ(recall({}, 512).back().placement->length, 256);
    EXPECT_TRUE(fails_with([] { recall({.lengths = {512}}, 512); }, {"no room", "512"}));
    EXPECT_TRUE(fails_with([] { recall({.lengths = {5}}); }, {"question alone"}));
}

}  // namespace
}  // namespace halfbyte::eval
