// The real server's keys, secrets and limits, and how it bears strain.

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/program.h"
#include "support/client.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

constexpr const char* kChatPath = "/v1/chat/completions";
constexpr const char* kCompletionPath = "/v1/completions";

/// Far more than any test waits for, if its choices run one at a time.
constexpr const char* kEndlessStream = R"({"prompt": ["a", "b", "c", "d"], "n": 16,
                                           "max_tokens": 4000, "ignore_eos": true, "stream": true})";

/// `halfbyte serve` with more flags, and with variables such as "NAME=value".
Program start_server(const std::string& flags, std::vector<std::string> environment = {}) {
    environment.insert(environment.begin(), "/usr/bin/env");
    return Program(
        split_list(fmt::format("serve --model {} --port 0 --threads 1 {}", kGlm, flags), ' '), "",
        environment);
}

int status_with_key(int port, std::string_view path, std::string_view key) {
    return Client(port).get(path, fmt::format("x-api-key: {}\r\n", key)).status;
}

/// In bytes. `name` is a line of /proc/PID/status.
double memory_of(const Program& program, const std::string& name) {
    const std::string status = read_file(fmt::format("/proc/{}/status", program.id()));
    return 1024 * std::stod(status.substr(status.find(name + ":") + name.size() + 1));
}

TEST(Keys, ComeFromAFileAsAnEditorSavedItAndFromTheEnvironment) {
    const TempFolder folder;
    const std::string file =
        folder.write("keys", "\xEF\xBB\xBFone\r\n\r\n# two\r\n  th#ree  # for Ann\r\n\r\n");
    const Program server = start_server(
        "--api-key-file " + file, {"HALFBYTE_API_KEY=stale", "HALFBYTE_ADMIN_API_KEY=root\n"});
    const int port = port_of(server);
    for (const char* key : {"one", "th#ree", "root"}) {
        EXPECT_EQ(status_with_key(port, "/v1/models", key), 200) << key;
    }
    for (const char* key : {"", "# two", "two", "stale"}) {
        EXPECT_EQ(status_with_key(port, "/v1/models", key), 401) << key;
    }
    EXPECT_EQ(status_with_key(port, "/flush_cache", "one"), 403);
    EXPECT_EQ(status_with_key(port, "/flush_cache", "root"), 200);
}

TEST(Keys, ASlipNeverLeavesTheServerOpenOrShowsTheKey) {
    const TempFolder folder;
    int files = 0;
    const auto file = [&](const char* text) {
        return folder.write(std::to_string(++files), text).string();
    };
    for (const auto& [flags, reason] : {
             std::pair{"--api-key-file " + file("\r\n# none\r\n"), "holds no key"},
             {"--admin-api-key-file " + file("a\nann SECRET\n"), "line 2"},
             {"--api-key-file " + file("```\nSECRET\n```\n"), "line 1"},
             {"--api-key-file " + file("SECRET==\n---\n"), "line 2"},
             {"--api-key-file " + file("keys:\nSECRET\n"), "line 1"},
             {"--api-key-file " + file("\"SECRET\"\n"), "without quotes"},
             {"--api-key-file " + file("API_KEY=SECRET\n"), "a name"},
             {"--api-key SECRET --admin-api-key=SECRET --tp 2 --nnodes 2",
              "--api-key KEY --admin-api-key KEY --tp 2"},
             {"--api-key-file absent", "absent"},
             {"--api-key-file=", "empty"},
             {"--api-key a SECRET", "after --api-key and its value"},
             {"--api-key:SECRET", "apart"},
             {"--apikey=SECRET", "--apikey"},
             {"--config " + file("api-key: *SECRET\n"), "not valid YAML"},
             {"--config " + file("{api-key SECRET}\n"), "apart"},
         }) {
        const Ending ending = start_server(flags).wait();
        EXPECT_NE(ending.status, 0) << flags;
        EXPECT_TRUE(mentions(ending.err, {reason}));
        EXPECT_FALSE(mentions(ending.err, {"SECRET"})) << ending.err;
    }
    EXPECT_TRUE(mentions(start_server("--sleep-on-idle", {"HALFBYTE_API_KEY="}).wait().err,
                         {"HALFBYTE_API_KEY", "empty"}));
}

TEST(Secrets, AndPromptsReachNeitherTheLogNorTheInfoRoutes) {
    const TempFolder folder;
    Program server = start_server(
        "--log-level debug --log-requests --api-key SECRET1 --admin-api-key SECRET2 "
        "--api-key-file " +
            folder.write("keys", "SECRET3").string(),
        {"HF_TOKEN=hf_SECRET4", "HALFBYTE_API_KEY=SECRET5"});
    const int port = port_of(server);
    const std::string key = "Authorization: Bearer SECRET1\r\n";

    const auto post = [&](const char* path, const char* fields, const std::string& headers) {
        const bool is_chat =
            path == std::string_view(kChatPath) || path == std::string_view("/v1/messages");
        const std::string body = fmt::format(
            R"({{"max_tokens": 2, "cache_salt": "SECRET", "user": "SECRET", "model": "SECRET",
                 "messages": [{}], {}}})",
            is_chat ? R"({"role": "user", "content": "SECRET"})" : "", fields);
        return Client(port).post(path, body, headers).status;
    };
    EXPECT_EQ(post(kChatPath, R"("stream": true, "regex": "SECRET")", key), 200);
    EXPECT_EQ(post(kCompletionPath, R"("prompt": "SECRET", "echo": true)", key), 200);
    EXPECT_EQ(post("/generate", R"("text": "SECRET", "rid": "SECRET")", key), 200);
    EXPECT_EQ(post("/v1/messages", R"("tools": [{"type": "SECRET"}])", key), 400);
    EXPECT_EQ(post("/v1/responses", R"("input": "SECRET", "max_output_tokens": 2,
                                       "tool_choice": "none",
                                       "tools": [{"type": "SECRET"}, {"type": "function", "name": "f"}])",
                   key),
              200);
    EXPECT_EQ(post(kChatPath, R"("regex": "(SECRET")", key), 400);
    EXPECT_EQ(post(kChatPath, "SECRET", key), 400);
    EXPECT_EQ(post("/SECRET?key=SECRET", "", key), 404);
    EXPECT_EQ(post(kChatPath, "", "x-api-key: SECRET0\r\n"), 401);
    EXPECT_EQ(post(kChatPath, "", "Origin: http://SECRET\r\n"), 403);
    EXPECT_EQ(post(kChatPath, "", "SECRET\r\n"), 400);

    std::string shown;
    for (const char* path : {"/metrics", "/get_server_info", "/get_model_info", "/get_load",
                             "/v1/loads", "/v1/models", "/tokenizer_info", "/health"}) {
        const Answer answer = Client(port).get(path, key);
        EXPECT_EQ(answer.status, 200) << path;
        shown += answer.head + answer.body;
    }
    server.signal(SIGTERM);
    const Ending ending = server.wait();
    EXPECT_TRUE(mentions(ending.err, {"Keys: 2 for tenants", "easy to guess", "skipped"}));
    EXPECT_FALSE(mentions(ascii_lower_case(shown + ending.out + ending.err), {"secret"}))
        << ending.err;
}

TEST(LimitFlags, HaveTheDefaultsOfTheManual) {
    const Command serve = serve_command();
    std::map<std::string, std::string> defaults;
    for (const Flag& flag : serve.flags) {
        defaults[flag.name()] = flag.default_value;
    }
    for (const auto& [name, value] : std::map<std::string, std::int64_t>{
             {"--max-body-bytes", 32 << 20},
             {"--max-header-bytes", 64 << 10},
             {"--max-json-depth", 128},
             {"--max-schema-depth", 32},
             {"--max-schema-bytes", 1 << 20},
             {"--grammar-timeout", 2},
             {"--max-messages", 20'000},
             {"--max-tools", 512},
             {"--max-prompts", 256},
             {"--max-choices", 16},
             {"--max-top-logprobs", 20},
             {"--max-logit-biases", 1024},
             {"--max-stop-strings", 16},
             {"--max-stop-string-bytes", 256},
             {"--max-queued-requests", 1024},
             {"--header-timeout", 10},
             {"--body-timeout", 60},
             {"--idle-timeout", 900},
             {"--stall-timeout", 60},
             {"--max-unread-bytes", 4 << 20},
             {"--max-safetensors-header-bytes", 100'000'000},
             {"--max-template-steps", 10'000'000},
             {"--max-template-bytes", 64 << 20},
         }) {
        EXPECT_EQ(defaults[name], std::to_string(value)) << name;
    }
    EXPECT_EQ(defaults["--host"], "127.0.0.1");
}

TEST(LimitFlags, EachMovesItsLimit) {
    const Program server = start_server(
        "--max-body-bytes 1001 --max-header-bytes 302 --max-json-depth 6 --max-messages 1 "
        "--max-tools 1 --max-prompts 1 --max-choices 2 --max-top-logprobs 3 --max-logit-biases 1 "
        "--max-stop-strings 1 --max-stop-string-bytes 4 --max-stop-token-ids 1 "
        "--max-cache-salt-bytes 2 --max-schema-depth 2 --max-schema-bytes 55 --context-length 77 "
        "--max-template-bytes 65536 --max-template-steps 1 --allowed-hosts a.example b.example "
        "--allowed-origins [\"http://a.example\",\"http://b.example\"]");
    const int port = port_of(server);
    for (const auto& [fields, limit] : {
             std::pair{std::string(1001, ' '), "1001 bytes"},
             {R"("a": [[[[[[1]]]]]])", "limit of 6"},
             {R"("messages": [1, 2])", "limit of 1"},
             {R"("tools": [1, 2])", "limit of 1"},
             {R"("prompt": ["a", "b"])", "limit of 1"},
             {R"("prompt": "a", "n": 3)", "to 2"},
             {R"("prompt": "a", "logprobs": 4)", "to 3"},
             {R"("logit_bias": {"1": 1, "2": 2})", "limit of 1"},
             {R"("stop": ["a", "b"])", "limit of 1"},
             {R"("stop": "abcde")", "to 4 bytes"},
             {R"("stop_token_ids": [1, 2])", "limit of 1"},
             {R"("prompt": "a", "cache_salt": "abc")", "limit of 2"},
             {R"("prompt": "a", "json_schema": {"items": {"items": {}}})", "limit of 2"},
             {R"("prompt": "a", "regex": ")" + std::string(56, 'a') + '"', "limit is 55"},
             {R"("prompt": [1, 2], "max_tokens": 76)", "77 tokens, but the prompt has 2"},
             {R"("messages": [{"role": "user", "content": "a"}])", "limit of 1 steps"},
         }) {
        const char* path = fields.starts_with(R"("prompt")") ? kCompletionPath : kChatPath;
        EXPECT_TRUE(mentions(Client(port).post(path, "{" + fields + "}").body, {limit}));
    }
    const std::string padding = fmt::format("X: {}\r\n", std::string(302, 'x'));
    EXPECT_TRUE(mentions(Client(port).get("/health", padding).body, {"302 bytes"}));
    EXPECT_EQ(Client(port).get("/health", "Host: b.example\r\nOrigin: http://a.example\r\n").status,
              200);
}

TEST(LimitFlags, OfTemplatesAndWeightsMoveToo) {
    const Program server = start_server("--max-template-bytes 65536");
    const Json chat = {{"messages", {{{"role", "user"}, {"content", std::string(70'000, 'x')}}}}};
    EXPECT_TRUE(mentions(Client(port_of(server)).post(kChatPath, chat.dump()).body,
                         {"limit of 0.0625 MiB"}));
    EXPECT_TRUE(mentions(start_server("--max-safetensors-header-bytes 99").wait().err,
                         {"over the limit of 99"}));
}

TEST(LimitFlags, OfTimeMoveToo) {
    const auto last_words = [](const std::string& flags, std::string_view sent) {
        const Program server = start_server(flags);
        Client client(port_of(server));
        client.send(sent);
        return client.read_to_end();
    };
    EXPECT_TRUE(mentions(last_words("--header-timeout 0.5", "GET /"), {"408", "0.5 s"}));
    EXPECT_TRUE(mentions(
        last_words("--body-timeout 0.01", "POST /tokenize HTTP/1.1\r\nContent-Length: 1\r\n\r\n"),
        {"408", "0.01 s"}));
    EXPECT_TRUE(mentions(last_words("--idle-timeout 0.01", "GET /health HTTP/1.1\r\n\r\n"),
                         {"200 OK", "keep-alive"}));
}

TEST(LimitFlags, OfLoadMoveToo) {
    for (const auto& [flag, limit] : {
             std::pair{"--max-queued-requests 3", "at most 3 requests"},
             {"--max-predicted-ttft 0.000001", "the limit is 1e-06 s"},
             {"--max-connections 1", "limit of 1 connections"},
         }) {
        const Program server = start_server(fmt::format("--max-running-requests 1 {}", flag));
        const int port = port_of(server);
        Client busy(port);
        busy.send_post(kCompletionPath, kEndlessStream);
        busy.read_head();
        busy.read_chunk();  // A prediction needs a step to go by.

        Client late(port);
        late.send_post(kCompletionPath, R"({"prompt": "a", "stream": true})");
        const Answer refusal = late.read_head();
        ASSERT_EQ(refusal.status, 429) << flag;
        EXPECT_TRUE(mentions(refusal.head, {"Retry-After"}));
        EXPECT_TRUE(mentions(Client(port).post(kCompletionPath, "{}").body, {limit}));
    }
}

TEST(Strain, RunningOutOfDescriptorsOnlyMakesClientsWait) {
    Program server = start_server("--header-timeout 600");
    const int port = port_of(server);
    const rlimit few{24, 24};
    ASSERT_EQ(prlimit(server.id(), RLIMIT_NOFILE, &few, nullptr), 0);

    std::deque<Client> clients;
    for (int i = 0; i < 40; ++i) {
        clients.emplace_back(port);
    }
    ASSERT_TRUE(eventually([&] { return mentions(server.err(), {"Too many open files"}); }));
    // None leaves, so each that has its answer must make way.
    for (Client& client : clients) {
        EXPECT_EQ(client.get("/health").status, 200);
    }

    server.signal(SIGTERM);
    const Ending ending = server.wait();
    EXPECT_EQ(ending.status, 0);
    EXPECT_EQ(ending.err.find("Cannot accept"), ending.err.rfind("Cannot accept"));
}

TEST(Strain, SigtermLetsAStreamFinish) {
    Program server = start_server("--shutdown-timeout 600");
    Client client(port_of(server));
    client.send_post(kCompletionPath,
                     R"({"prompt": "Hi", "max_tokens": 300, "ignore_eos": true, "stream": true})");
    client.read_head();
    server.signal(SIGTERM);
    EXPECT_TRUE(mentions(client.read_to_end(), {R"("finish_reason":"length")", "[DONE]"}));
    EXPECT_EQ(server.wait().status, 0);
}

TEST(Strain, SigtermCancelsWhatOutlastsItsTimeout) {
    Program server = start_server("--shutdown-timeout 0.001 --max-running-requests 1");
    Client client(port_of(server));
    client.send_post(kCompletionPath, kEndlessStream);
    client.read_head();
    server.signal(SIGTERM);
    EXPECT_FALSE(mentions(client.read_to_end(), {"[DONE]"}));
    EXPECT_EQ(server.wait().status, 0);
}

/// The parameter says whether the server is told to stop during the step.
class Watchdog : public testing::TestWithParam<bool> {};

TEST_P(Watchdog, EndsAServerWhoseStepIsStuck) {
    Program server = start_server(
        "--device reference --chunked-prefill-size -1 "
        "--watchdog-timeout 0.1 --shutdown-timeout 0.001");
    const int port = port_of(server);

    // One step reads it all, and stands for a step that never ends.
    const Client client(port);
    client.send_post(kCompletionPath, Json({{"prompt", std::vector(4000, 1)}}).dump());
    ASSERT_TRUE(eventually([&] {
        return mentions(Client(port).get("/get_load").body,
                        {R"("num_reqs":1,"num_waiting_reqs":0)"});
    }));
    if (GetParam()) {
        server.signal(SIGTERM);
    }

    ASSERT_TRUE(eventually([&] { return mentions(server.err(), {"--watchdog-timeout 0.1"}); }));
    EXPECT_EQ(server.wait().status, 1);
}

INSTANTIATE_TEST_SUITE_P(Strain, Watchdog, testing::Bool());

TEST(Strain, ManyPromptsNearTheLimitWaitTheirTurnsInASmallCache) {
    constexpr int kContext = 1024;
    const Program server = start_server(
        "--max-total-tokens 1280 --context-length 1024 --chunked-prefill-size 128 "
        "--max-running-requests 16 --max-queued-requests 0");
    const int port = port_of(server);
    const auto body = [](int which) {
        std::vector<int> prompt(kContext - 8);
        for (int i = 0; i < std::ssize(prompt); ++i) {
            prompt[i] = (i * 7 + (i < kContext * 3 / 4 ? 0 : which)) % 256;
        }
        return Json({{"prompt", prompt},
                     {"max_tokens", 8},
                     {"ignore_eos", true},
                     {"temperature", 0},
                     {"logprobs", 0}})
            .dump();
    };
    const auto choices = [](const Answer& answer) {
        return Json::parse(answer.body).at("choices");
    };
    const Json alone = choices(Client(port).post(kCompletionPath, body(15)));
    Client(port).get("/flush_cache");
    const double peak_alone = memory_of(server, "VmHWM");

    std::deque<Client> clients;
    for (int which = 0; which < 16; ++which) {
        clients.emplace_back(port).send_post(kCompletionPath, body(which));
    }
    Answer answer;
    for (Client& client : clients) {
        EXPECT_EQ(Client(port).get("/health").status, 200);
        answer = client.read_answer();
        EXPECT_EQ(answer.status, 200) << answer.body;
    }
    EXPECT_EQ(choices(answer), alone);
#ifndef __SANITIZE_ADDRESS__  // which holds freed memory back
    EXPECT_LT(memory_of(server, "VmHWM"), peak_alone + (8 << 20));
#endif
}

}  // namespace
}  // namespace halfbyte
