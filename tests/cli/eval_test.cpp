// `halfbyte eval`, run as a user runs it.

#include <gtest/gtest.h>

#include "base/files.h"
#include "cli/program.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

/// A result of `eval gsm8k` in which only the questions from `first` to `last` are right.
std::string result(int questions, int first, int last) {
    std::string answers;
    for (int i = 0; i < questions; ++i) {
        answers += fmt::format(
            R"({}{{"question": "{}", "repeat": 0, "finish": "whole", "expected": "1",
               "extracted": {{"strict": null}}, "correct": {{"strict": {}}},
               "prompt_tokens": 1, "completion_tokens": 1}})",
            i == 0 ? "" : ",", i, i >= first && i <= last);
    }
    return R"({"format": "halfbyte-eval", "version": 1, "task": "gsm8k", "model": "m",
               "system": {}, "settings": {}, "metrics": ["strict"], "answers": [)" +
           answers + "]}";
}

/// A result of tau2-bench. Each task is a string of its trials: 1 passed, 0 did not, x never ran.
std::string tau2_result(const std::string& domain, const std::vector<std::string>& tasks) {
    std::string simulations;
    for (std::size_t task = 0; task < tasks.size(); ++task) {
        for (const char trial : tasks[task]) {
            simulations += fmt::format(
                R"({}{{"task_id": "{}", "termination_reason": "{}", "reward_info": {}}})",
                simulations.empty() ? "" : ",", task,
                trial == 'x' ? "infrastructure_error" : "user_stop",
                trial == 'x' ? "null" : fmt::format(R"({{"reward": {}.0}})", trial));
        }
    }
    return fmt::format(R"({{"info": {{"user_info": {{"llm": "shopper"}},
                           "environment_info": {{"domain_name": "{}"}}}}, "simulations": [{}]}})",
                       domain, simulations);
}

class EvalCommand : public testing::Test {
protected:
    Ending compare(const std::string& baseline, const std::string& candidate,
                   const std::string& flag = "--margin=0.02") {
        return run({"eval", "compare", folder.write("a.json", baseline),
                    folder.write("b.json", candidate), flag});
    }

    TempFolder folder;
};

TEST_F(EvalCommand, CompareGivesItsVerdictAsTheExitStatus) {
    const Ending few = compare(result(200, 0, 192), result(200, 4, 194));
    EXPECT_EQ(few.status, 4);
    EXPECT_TRUE(mentions(few.out, {"0.965 (0.930 to 0.983)", "-0.010 (-0.042 to +0.018)",
                                   "too few questions", "questions would do"}));

    EXPECT_EQ(compare(result(200, 0, 192), result(200, 4, 194), "--margin=0.05").status, 0);
    EXPECT_EQ(compare(result(200, 0, 192), result(200, 20, 192)).status, 3);
    EXPECT_EQ(compare(result(200, 20, 192), result(200, 0, 192)).status, 0);
    EXPECT_EQ(compare(result(20, 0, 19), result(20, 0, 19)).status, 4);
}

TEST_F(EvalCommand, CompareSaysWhatItCannotPair) {
    const std::string good = result(9, 0, 5);
    EXPECT_TRUE(mentions(compare(good, result(7, 0, 5)).out, {"only the 7 in both"}));
    EXPECT_TRUE(mentions(compare(good, tau2_result("retail", {"1"})).err, {"no result of gsm8k"}));
    EXPECT_TRUE(
        mentions(compare(good, tau2_result("retail", {"xx"})).err, {"every answer failed"}));
    EXPECT_TRUE(mentions(compare(good, "{}").err, {"b.json: is not a result"}));
    EXPECT_TRUE(mentions(compare(good, good.substr(0, 300)).err, {"b.json", "cut short"}));
    EXPECT_TRUE(mentions(compare(good, good, "--metric=pass^2").err, {"--metric"}));

    const Ending newer = compare(good, R"({"format": "halfbyte-eval", "version": 2})");
    EXPECT_EQ(newer.status, 1);
    EXPECT_TRUE(mentions(newer.err, {"version"}));
}

TEST_F(EvalCommand, CompareGivesTau2sPassHatForEachDomainAndTheirMean) {
    folder.write("a/one.json", tau2_result("airline", {"1111", "1110"}));
    folder.write("a/two/results.json", tau2_result("retail", {"1100", "0000", "1111"}));
    const std::string airline = folder.write("b/one.json", tau2_result("airline", {"111x", "100"}));
    const std::string retail =
        folder.write("b/two.json", tau2_result("retail", {"11", "00", "11"}));

    const Ending ending = run({"eval", "compare", folder / "a", retail + "," + airline, "--metric",
                               "pass^2", "--output-file", folder / "out.json"});
    EXPECT_EQ(ending.status, 4);
    // pass^2 of the baseline: (1 + 3/6) / 2 and (1/6 + 0 + 1) / 3, whose mean is 0.569.
    EXPECT_TRUE(mentions(
        ending.out, {"airline     pass^2  2          0.750", "airline     pass^3",
                     "retail      pass^2  3          0.389", "macro mean  pass^2  5          0.569",
                     "  -0.111 (", "shopper as the customer", "on tau2 macro mean, pass^2"}));
    EXPECT_FALSE(mentions(ending.out, {"pass^4"}));
    EXPECT_TRUE(mentions(read_file(folder / "out.json"), {"too_few_questions", "\"failed\": 1"}));
}

TEST_F(EvalCommand, CompareReadsTau2sFolderOfSimulationsOrItsIndex) {
    const std::string info = R"({"info": {"environment_info": {"domain_name": "telecom"}})";
    folder.write("a/results.json", info + "}");
    folder.write("a/simulations/x.json", R"({"task_id": "7", "reward_info": {"reward": 1.0}})");
    folder.write("b/results.json",
                 info + R"(, "simulation_index": [{"task_id": 7, "reward": 0}]})");
    EXPECT_TRUE(mentions(run({"eval", "compare", folder / "a", folder / "b"}).out,
                         {"tau2 telecom  pass^1  1          1.000", "  -1.000 ("}));
}

TEST_F(EvalCommand, ALocalRunResumesOnlyOnTheSameModel) {
    const std::string data = folder.write("test.csv", "Question;Answer\r\nOne?;1\r\nTwo?;2");
    const auto ask = [&](const std::string& flag) {
        return run({"eval", "gsm8k", "--model-path", kGlm, "--data", data, "--shots", "1",
                    "--max-tokens", "3", "--output-file", folder / "out.json", flag});
    };
    const Ending first = ask("--threads=1");
    EXPECT_EQ(first.status, 0);
    EXPECT_TRUE(mentions(first.out, {"1 questions", "1 truncated"}));
    EXPECT_TRUE(mentions(ask("--threads=2").err, {"1 of 1 answers are taken"}));
    EXPECT_TRUE(mentions(ask("--kv-cache-dtype=fp8_e4m3").err, {"kv-cache-dtype", "--restart"}));
}

TEST_F(EvalCommand, RecallMeetsALengthInTheModelsOwnTokens) {
    const Ending ending =
        run({"eval", "recall", "--model-path", kGlm, "--lengths", "300", "--depths", "50",
             "--samples", "1", "--max-tokens", "2", "--output-file", folder / "out.json"});
    EXPECT_TRUE(mentions(ending.out, {"50%", "300", "0/1"}));

    const std::string saved = read_file(folder / "out.json");
    const std::string key = "\"prompt_tokens\": ";
    EXPECT_NEAR(std::stoi(saved.substr(saved.find(key) + key.size())), 295, 10);
}

TEST_F(EvalCommand, KlIsZeroOnlyForTheSameModel) {
    const std::string text = folder.write("text", read_file("LICENSE").substr(0, 600));
    const auto kl = [&](const std::string& flag) {
        return run({"eval", "kl", "--baseline", kGlm, "--text", text, flag});
    };
    const std::string zero = "Mean KL, nats         0.000000";
    EXPECT_TRUE(mentions(kl("--threads=1").out, {zero}));

    const Ending rounded = kl("--kv-cache-dtype=fp8_e4m3");
    EXPECT_EQ(rounded.status, 0);
    EXPECT_FALSE(mentions(rounded.out, {zero}));
    EXPECT_TRUE(mentions(kl("--output-file=" + text).err, {"is not a result"}));
}

}  // namespace
}  // namespace halfbyte
