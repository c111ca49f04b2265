// SGLang's launch lines and config files.

#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"
#include "cli/program.h"
#include "runtime/loading/devices.h"
#include "support/client.h"
#include "support/environment.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

struct Launched {
    Json info;
    Json card;
    std::string log;
};

Launched launch(std::vector<std::string> arguments) {
    Program server(std::move(arguments));
    Client client(port_of(server));
    Json info = Json::parse(client.get("/server_info").body);
    info.update(Json::parse(client.get("/model_info").body));
    Json card = Json::parse(client.get("/v1/models").body).at("data").at(0);
    server.signal(SIGTERM);
    return {std::move(info), std::move(card), server.wait().err};
}

std::string refusal_of(std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"serve", "--model", kGlm, "--port", "0"});
    const Ending ending = run(flags);
    EXPECT_NE(ending.status, 0);
    return ending.err;
}

TEST(Launch, ARecipeForGlmWorksAsItIs) {
    const Launched server = launch(split_list(
        "--model-path models/tiny-glm --host=127.0.0.1 --port 0 --tp 2 --trust-remote-code "
        "--tokenizer-path models/tiny-glm --served-model-name glm --tool-call-parser glm47 "
        "--reasoning-parser=glm45 --kv-cache-dtype fp8_e4m3 --mem-fraction 0.85 --page-size 64 "
        "--dsa-prefill-backend tilelang --dsa-decode-backend tilelang --cuda-graph-bs 1 2 4 "
        "--cuda-graph-max-bs 64 --max-running-requests 8 --chunked-prefill-size 131072 "
        "--max-prefill-tokens 131072 --speculative-algo EAGLE --speculative-num-steps 5 "
        "--speculative-eagle-topk 1 --speculative-num-draft-tokens 6 --enable-hierarchical-cache "
        "--hicache-ratio 2 --hicache-write-policy write_through --stream-interval 30 "
        "--model-loader-extra-config {\"num_threads\":8} --enable-aiter-allreduce-fusion "
        "--watchdog-timeout 1200 --enable-metrics --enable-cache-report --dtype bfloat16 "
        "--max-total-tokens 8192 --input-price 1.4",
        ' '));
    EXPECT_EQ(server.info["tp_size"], 2);
    EXPECT_EQ(server.info["speculative_num_steps"], 5);
    EXPECT_EQ(server.info["model_path"], "models/tiny-glm");
    EXPECT_EQ(server.info["architectures"], Json::array({"GlmMoeDsaForCausalLM"}));
    EXPECT_EQ(server.card["quantization"], "bf16");
    EXPECT_EQ(server.card["pricing"]["prompt"], "0.0000014");
    EXPECT_TRUE(mentions(
        server.log, {"--dsa-prefill-backend has no effect", "--enable-metrics is always on",
                     "--mem-fraction-static has no effect on the CPU",
                     "--enable-hierarchical-cache has no effect on the CPU", "in GLM's syntax"}));
}

TEST(Launch, TemplateVariablesHaveDefaults) {
    const char* flag = "--default-chat-template-kwargs";
    Program server({"serve", "--model", "models/tiny-glm", "--port", "0", flag,
                    R"({"enable_thinking": false})"});
    const Answer answer =
        Client(port_of(server))
            .post("/apply-template", R"({"messages": [{"role": "user", "content": "hi"}]})");
    EXPECT_TRUE(mentions(answer.body, {"<think></think>"}));
    EXPECT_TRUE(mentions(refusal_of({flag, "[]"}), {flag, "JSON object"}));
}

TEST(Launch, WhatWouldChangeResultsIsRefusedByName) {
    EXPECT_TRUE(mentions(refusal_of({"--dtype", "float16"}), {"--dtype", "not supported"}));
    EXPECT_TRUE(mentions(refusal_of({"--enable-lora"}), {"--enable-lora", "not supported"}));
    EXPECT_TRUE(mentions(refusal_of({"--tokenizer-path", "x"}), {"--tokenizer-path"}));
    EXPECT_TRUE(mentions(refusal_of({"--tool-call-parser", "pythonic"}),
                         {"pythonic", "glm47", "qwen3_coder", "deepseekv31", "deepseekv32",
                          "deepseekv4", "gpt-oss", "kimi_k2"}));
    EXPECT_TRUE(mentions(refusal_of({"--reasoning-parser", "mistral"}),
                         {"mistral", "deepseek-v4", "gpt-oss", "kimi_k2"}));
    EXPECT_TRUE(mentions(refusal_of({"--no-such-flag"}), {"--no-such-flag", "not a known"}));
    EXPECT_TRUE(mentions(refusal_of({"--hicache", "1"}), {"--hicache-ratio or"}));
    EXPECT_TRUE(mentions(refusal_of({"--api-key", ""}), {"--api-key", "empty"}));
    EXPECT_TRUE(mentions(refusal_of({"--api-key", "--enable-metrics"}), {"needs a value"}));
}

TEST(Launch, AConfigFileGivesFlagsAndTheCommandLineWins) {
    const TempFolder folder;
    const std::string file = folder.write(
        "a.yaml",
        "\xEF\xBB\xBF# saved on Windows\r\nmodel-path: tests/fixtures/models/glm-quark-mxfp4\r\n"
        "port: 0\r\npage_size: 8\r\ncontext-length: 64\r\nserved-model-name: \"a: b\"\r\n"
        "enable-metrics: true\r\nenable-lora: false\r\ncuda-graph-bs: [1, 2]\r\n");
    const Launched server = launch({"serve", "--context-length", "32", "--config", file});
    EXPECT_EQ(server.info["page_size"], 8);
    EXPECT_EQ(server.info["context_length"], 32);
    EXPECT_EQ(server.card["id"], "a: b");
    EXPECT_EQ(server.card["quantization"], "fp4");
    EXPECT_TRUE(mentions(server.log, {"--enable-metrics", "--cuda-graph-bs"}));
}

TEST(Launch, TakesTheFlagsOfSglang1) {
    const Launched server = launch(split_list(
        "--model-path models/tiny-glm --port 0 --device cpu --attn-dp-size 2 --tp 2 --dp-size 1 "
        "--disable-decode-cuda-graph --flashinfer-allreduce-fusion-backend trtllm "
        "--enable-amd-monokernel --base-gpu-id 4 --max-total-tokens 1024",
        ' '));
    EXPECT_EQ(server.info["dp_size"], 2);
    EXPECT_EQ(server.info["enable_dp_attention"], true);
    EXPECT_TRUE(mentions(server.log, {"--enable-amd-monokernel has no effect",
                                      "--base-gpu-id has no effect on the CPU"}));
    EXPECT_TRUE(mentions(refusal_of({"--tp", "2", "--attn-dp-size", "2", "--dp", "2"}),
                         {"--attn-dp-size 2", "--dp 2"}));
}

TEST(Launch, RanksTakeTheGpusFromTheBaseOn) {
    const ModelOptions options = {.first_gpu = 4};
    EXPECT_EQ(gpu_of_rank(options, 1, 8), 5);

    const SetVariables launcher({{"OMPI_COMM_WORLD_RANK", "6"},
                                 {"OMPI_COMM_WORLD_SIZE", "8"},
                                 {"OMPI_COMM_WORLD_LOCAL_RANK", "2"}});
    EXPECT_EQ(gpu_of_rank(options, 6, 8), 6);
    EXPECT_EQ(gpu_of_rank(options, 6, 5), 4);
}

TEST(Launch, MinTokensHoldsBackAModelThatWouldEndAtOnce) {
    const Program server({"serve", "--model", kGlm, "--port", "0"});
    Client client(port_of(server));
    const auto ask = [&](const char* path, const std::string& fields) {
        return Json::parse(client.post(path, "{" + fields + "}").body);
    };
    const std::string eager = R"("logit_bias": {"5": 100}, "stop_token_ids": [5], )";
    EXPECT_EQ(ask("/v1/completions",
                  eager + R"("prompt": "a", "min_tokens": 7)")["usage"]["completion_tokens"],
              8);
    EXPECT_EQ(ask("/v1/chat/completions",
                  eager + R"("messages": [{"role": "user", "content": "a"}], "min_tokens": 7)")
                  ["usage"]["completion_tokens"],
              8);
    EXPECT_EQ(ask("/generate", R"("text": "a", "sampling_params": {)" + eager +
                                   R"("min_new_tokens": 7})")["meta_info"]["completion_tokens"],
              8);
}

TEST(Launch, AWrongConfigFileIsExplained) {
    const TempFolder folder;
    for (const auto& [text, reason] : {
             std::pair{"port: 1\nprot: 2\n", "line 2: --prot is not"},
             {"tp: 1\ntp-size: 2\n", "line 2: tp-size is set twice"},
             {"enable-metrics: maybe\n", "true or false"},
             {"api-key:\n", "has no value"},
             {"port: [1, 2]\n", "single value"},
             {"port: 1\n  host: [\n", "not valid YAML"},
             {"- port\n", "one YAML map"},
             {"config: b.yaml\n", "cannot name another"},
         }) {
        EXPECT_TRUE(
            mentions(refusal_of({"--config", folder.write("a.yaml", text)}), {"a.yaml", reason}));
    }
    EXPECT_TRUE(mentions(refusal_of({"--config", "absent.yaml"}), {"absent.yaml"}));
}

}  // namespace
}  // namespace halfbyte
