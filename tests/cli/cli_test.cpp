// The real program, run as a user runs it.

#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "base/json.h"
#include "cli/program.h"
#include "support/client.h"
#include "support/errors.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

/// A user's message, and the text with which transformers answers it greedily.
struct Exchange {
    std::string message;
    std::string answer;
};

Exchange known_exchange() {
    const Json chat = read_json_file(kGlm + "/expected.json").at("cases").at("chat");
    const auto ids = chat.at("greedy").at("ids").get<std::vector<TokenId>>();
    return {chat.at("messages").at(0).at("content"), Tokenizer(kGlm).decode(ids, true)};
}

TEST(Generate, PrintsWhatTransformersGenerates) {
    const Exchange exchange = known_exchange();
    const Ending ending =
        run({"generate", "--model-path", kGlm, "--device", "reference", "--chat", "--prompt",
             exchange.message, "--max-tokens", "24", "--temperature", "0"});
    EXPECT_EQ(ending.status, 0);
    EXPECT_EQ(ending.out, exchange.answer + "\n");
    EXPECT_TRUE(mentions(ending.err, {"Device: reference", "Memory:", "24 generated"}));
}

TEST(Generate, SaysThatAnImageTowerIsSkippedAndHowManyStatesAreKept) {
    const Ending ending =
        run({"generate", "--model-path", "tests/fixtures/models/qwen3-5", "--prompt", "The ferry",
             "--max-tokens", "4", "--max-resume-points", "5"});
    EXPECT_EQ(ending.status, 0);
    EXPECT_TRUE(mentions(ending.err, {"image tower is skipped", "5 resume points", "4 generated"}));
}

TEST(Generate, ASeedGivesItsTextOnAnyThreads) {
    const auto text = [](const std::string& seed, const std::string& threads) {
        return run({"generate", "--model", kGlm, "--prompt", "The ferry", "--max-tokens", "20",
                    "--seed", seed, "--threads", threads})
            .out;
    };
    EXPECT_EQ(text("7", "1"), text("7", "3"));
    EXPECT_NE(text("7", "1"), text("8", "1"));
}

TEST(Generate, DraftsWithTheMtpLayerUnlessToldOtherwise) {
    const auto with = [](std::vector<std::string> flags, const std::string& model = kGlm) {
        flags.insert(flags.begin(), {"generate", "--model", model, "--prompt", "The ferry",
                                     "--max-tokens", "20", "--seed", "1"});
        return run(flags);
    };
    const Ending plain = with({"--speculative-algorithm", "none"});
    const Ending recipe =
        with({"--speculative-algorithm", "EAGLE", "--speculative-num-steps", "5",
              "--speculative-eagle-topk", "1", "--speculative-num-draft-tokens", "6"});
    EXPECT_FALSE(mentions(plain.err, {"Speculation"}));
    EXPECT_TRUE(mentions(with({}).err, {"the MTP layer, depth chosen for each step"}));
    EXPECT_TRUE(mentions(recipe.err, {"the MTP layer, 5 draft(s)"}));
    EXPECT_EQ(recipe.out, plain.out);

    EXPECT_TRUE(mentions(with({"--speculative-eagle-topk", "4"}).err, {"tree"}));
    EXPECT_TRUE(mentions(with({"--speculative-num-steps", "9"}).err, {"from 1 to 8"}));
    const Ending headless =
        with({"--speculative-algorithm", "NEXTN"}, "tests/fixtures/models/llama");
    EXPECT_EQ(headless.status, 1);
    EXPECT_TRUE(mentions(headless.err, {"no MTP layer", "NGRAM"}));
}

Ending chat_with(const std::string& model, const std::string& lines) {
    Ending ending =
        run({"chat", "--model", model, "--max-tokens", "60", "--temperature", "0"}, lines);
    EXPECT_EQ(ending.status, 0) << ending.err;
    return ending;
}

TEST(Chat, RemembersUntilClearedAndReadsLinesAsWindowsSavesThem) {
    const auto chat = [](const std::string& lines) {
        return chat_with("tests/fixtures/models/llama", lines).out;
    };
    const std::string once = chat("Hello");
    EXPECT_EQ(chat("\xEF\xBB\xBFHello\r\n\r\n/clear\r\nHello\r\n/exit\r\nHello\r\n"), once + once);
    EXPECT_TRUE(chat("Hello\nHello\n").starts_with(once));
    EXPECT_NE(chat("Hello\nHello\n"), once + once);
}

TEST(Chat, KeepsReasoningOutOfTheResults) {
    const Ending ending =
        chat_with("models/tiny-glm",
                  "Mia has 23 apples. She buys 14 more. How many apples does she have now?");
    EXPECT_EQ(ending.out, "Mia has 37 apples.\n#### 37\n");
    EXPECT_TRUE(mentions(ending.err, {"23 + 14 = 37"}));
    EXPECT_EQ(ending.err.find_first_of("\r\x1B"), std::string::npos);
}

TEST(Serve, AnswersAsTransformersDoesAndStopsOnSigterm) {
    Program server({"serve", "--model-path", kGlm, "--port", "0", "--device", "reference",
                    "--served-model-name", "tiny", "--max-messages", "1"});
    Client client(port_of(server));

    const Exchange exchange = known_exchange();
    Json request = {{"messages", {{{"role", "user"}, {"content", exchange.message}}}},
                    {"temperature", 0},
                    {"max_tokens", 24}};
    const Json answer = Json::parse(client.post("/v1/chat/completions", request.dump()).body);
    EXPECT_EQ(answer.at("model"), "tiny");
    EXPECT_EQ(answer.at("choices").at(0).at("message").at("content"), exchange.answer);

    request["messages"].push_back(request["messages"][0]);
    EXPECT_EQ(client.post("/v1/chat/completions", request.dump()).status, 400);

    server.signal(SIGTERM);
    const Ending ending = server.wait();
    EXPECT_EQ(ending.status, 0);
    EXPECT_FALSE(mentions(ending.err, {"ferry"})) << "prompts are never logged";
}

TEST(Serve, TheTrainedModelSolvesProblemsAndAcceptsItsDraftsAfterACacheHitToo) {
    constexpr int kProblems = 10;
    Program server({"serve", "--model-path", "models/tiny-glm", "--port", "0", "--threads", "1",
                    "--kv-cache-dtype", "fp8_e4m3", "--speculative-num-steps", "5"});
    Client client(port_of(server));
    const auto ask = [&](std::string_view path, const Json& body) {
        return Json::parse(client.post(path, body.dump()).body);
    };

    std::istringstream lines(read_text_file("models/tiny-glm/problems.jsonl"));
    int solved = 0;
    for (int i = 0; i < kProblems; ++i) {
        Json problem;
        lines >> problem;
        const Json chat = {{"messages", {{{"role", "user"}, {"content", problem["question"]}}}}};
        const Json request = {{"text", ask("/apply-template", chat)["prompt"]},
                              {"sampling_params", {{"temperature", 0}}}};
        const Json cold = ask("/generate", request);
        const Json cached = ask("/generate", request);

        const std::string answer = problem["answer"];
        solved += cold["text"].get<std::string>().ends_with(answer.substr(answer.find("####")));
        EXPECT_GE(cold["meta_info"]["spec_accept_length"], 3);
        EXPECT_EQ(cached["meta_info"]["spec_accept_length"],
                  cold["meta_info"]["spec_accept_length"]);
        EXPECT_GT(cached["meta_info"]["cached_tokens"], 0);
    }
    EXPECT_GT(solved, 0.8 * kProblems);
}

TEST(Serve, NamesAPortThatIsTaken) {
    const Program first({"serve", "--model-path", kGlm, "--port", "0"});
    const std::string port = std::to_string(port_of(first));

    const Ending second = run({"serve", "--model-path", kGlm, "--port", port});
    EXPECT_EQ(second.status, 1);
    EXPECT_TRUE(mentions(second.err, {port, "in use"}));
}

TEST(Inspect, ShowsFormatsAndDeadPatterns) {
    const Ending ending = run({"inspect", "--model-path", "tests/fixtures/models/glm-mixed"});
    EXPECT_EQ(ending.status, 0) << ending.err;
    EXPECT_TRUE(mentions(ending.out, {"glm_moe_dsa", "3 file(s)", "MXFP4", "FP8", "F16",
                                      "MTP routed experts", "matching no tensor"}));
}

TEST(Synth, WritesAModelThatGenerates) {
    const TempFolder folder;
    const std::vector<std::string> synth = {"synth",
                                            "--output",
                                            folder / "slice",
                                            "--dense-layers",
                                            "0",
                                            "--moe-layers",
                                            "1",
                                            "--experts",
                                            "1",
                                            "--vocab-size",
                                            "512"};
    ASSERT_EQ(run(synth).status, 0);
    EXPECT_EQ(run(synth).status, 1) << "nothing is overwritten";

    const Ending ending = run({"generate", "--model", folder / "slice", "--prompt", "Hello",
                               "--max-tokens", "2", "--temperature", "0"});
    EXPECT_EQ(ending.status, 0) << ending.err;
}

TEST(Synth, LeavesNothingWhenInterrupted) {
    const TempFolder folder;
    Program synth({"synth", "--output", folder / "slice"});
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder / "slice/config.json"); }));

    synth.signal(SIGINT);
    EXPECT_EQ(synth.wait().status, 130);
    EXPECT_FALSE(std::filesystem::exists(folder / "slice"));
}

void expect_refused(const TempFolder& folder, std::initializer_list<std::string_view> words) {
    for (const char* command : {"serve", "inspect"}) {
        std::vector<std::string> arguments = {command, "--model-path", folder.path()};
        if (arguments[0] == "serve") {
            arguments.insert(arguments.end(), {"--port", "0"});
        }
        const Ending ending = run(arguments);
        EXPECT_EQ(ending.status, 1) << command;
        EXPECT_TRUE(mentions(ending.err, words)) << command;
    }
}

void edit_config(const TempFolder& folder, const std::string& key, const Json& value) {
    Json config = read_json_file(folder / "config.json");
    config[key] = value;
    folder.write("config.json", config.dump());
}

TEST(DamagedCheckpoint, ACutDownload) {
    const TempFolder folder(kGlm);
    std::filesystem::resize_file(folder / "model.safetensors", 200'000);
    expect_refused(folder, {"model.safetensors", "cut"});
}

TEST(DamagedCheckpoint, AGitLfsPointer) {
    const TempFolder folder(kGlm);
    folder.write("model.safetensors",
                 "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n");
    expect_refused(folder, {"model.safetensors", "Git LFS"});
}

TEST(DamagedCheckpoint, AShapeThatTheConfigContradicts) {
    const TempFolder folder(kGlm);
    edit_config(folder, "vocab_size", 1024);
    expect_refused(folder, {"model.embed_tokens.weight", "[1024, 64]"});
}

TEST(DamagedCheckpoint, AnUnknownArchitecture) {
    const TempFolder folder(kGlm);
    edit_config(folder, "model_type", "mamba");
    expect_refused(folder, {"config.json", "mamba", "glm_moe_dsa"});
}

}  // namespace
}  // namespace halfbyte
