// Keys, tenants, and the pages of other origins.

#include "base/strings.h"
#include "server/api_fixture.h"

namespace halfbyte {
namespace {

std::string bearer(std::string_view key) {
    return fmt::format("Authorization: Bearer {}\r\n", key);
}

class Guards : public Api {
protected:
    int status_of(std::string_view path, std::string_view headers) {
        return get(path, headers).status;
    }

    /// Whether a request of 40 tokens or so finds any in the cache.
    bool hits(std::string_view path, std::string_view key, const std::string& fields = "") {
        const double before = cached_tokens();
        const std::string prompt = input_for(path, std::string(40, 'x'));
        const Answer answer = post(path, fields + prompt, bearer(key));
        EXPECT_EQ(answer.status, 200) << answer.body;
        return cached_tokens() > before;
    }

    double cached_tokens() { return metric("cached_tokens_total", bearer("alice")); }

    Answer preflight(std::string_view origin) {
        Client client(server->port());
        client.send(
            fmt::format("OPTIONS {} HTTP/1.1\r\nOrigin: {}\r\nSec-Fetch-Site: cross-site\r\n"
                        "Access-Control-Request-Method: POST\r\n"
                        "Access-Control-Request-Headers: authorization,content-type\r\n\r\n",
                        kChat, origin));
        return client.read_answer();
    }
};

TEST_F(Guards, AKeyGuardsEveryRouteButTheProbes) {
    options.keys.tenants = {"other", "sesame"};
    restart();
    for (const char* right : {"Authorization: Bearer sesame\r\n", "X-Api-Key: other\r\n",
                              "authorization: bearer  sesame\r\n",
                              "Authorization: Bearer x\r\nx-api-key: sesame\r\n"}) {
        EXPECT_EQ(status_of("/v1/models", right), 200) << right;
    }
    for (const char* wrong :
         {"Authorization: Bearer sesam\r\n", "Authorization: sesame\r\n", "X-Api-Key:\r\n",
          "X-Api-Key: sesamesesame\r\n", "X-Api-Key: Sesame\r\n"}) {
        EXPECT_EQ(status_of("/v1/models", wrong), 401) << wrong;
    }
    for (const std::string& path : split_list(
             "/v1/chat/completions /v1/completions /v1/responses /v1/messages "
             "/v1/messages/count_tokens /v1/models /v1/models/org/tiny /generate /server_info "
             "/get_server_info /model_info /get_model_info /get_load /v1/loads /flush_cache "
             "/reset_prefix_cache /metrics /tokenize /detokenize /apply-template /tokenizer_info "
             "/health/../metrics /not_yet_a_route",
             ' ')) {
        EXPECT_EQ(get(path).status, 401) << path;
    }
    EXPECT_TRUE(mentions(post(kChat, "").body, {"invalid_api_key"}));
    EXPECT_TRUE(mentions(post("/v1/messages", "").body, {R"("type":"error")", "authentication"}));
    for (const char* path : {"/health", "/health_generate", "/livez", "/ready", "/"}) {
        EXPECT_EQ(get(path).status, 200) << path;
    }
}

TEST_F(Guards, ARequestWithoutTheKeyIsRefusedBeforeItsBody) {
    options.keys.tenants = {"sesame"};
    restart();
    for (const char* start : {"POST /generate", "POST /health", "GET /livez"}) {
        Client client(server->port());
        client.send(fmt::format(
            "{} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9999999\r\n\r\n", start));
        EXPECT_EQ(client.read_head().status, 401) << start;
    }
}

TEST_F(Guards, AdminRoutesTakeTheirOwnKeyIfThereIsOne) {
    options.keys.tenants = {"alice"};
    restart();
    EXPECT_EQ(status_of("/flush_cache", bearer("alice")), 200);

    options.keys.admins = {"root"};
    restart();
    for (const char* path : {"/flush_cache", "/reset_prefix_cache"}) {
        EXPECT_EQ(status_of(path, ""), 401);
        EXPECT_EQ(status_of(path, bearer("alice")), 403);
        EXPECT_EQ(status_of(path, bearer("root")), 200);
    }
    EXPECT_EQ(status_of("/metrics", bearer("alice")), 200);
    EXPECT_EQ(status_of("/metrics", bearer("root")), 200);

    options.keys.tenants.clear();
    restart();
    EXPECT_EQ(status_of("/metrics", ""), 200);
    EXPECT_EQ(status_of("/flush_cache", ""), 401);
}

TEST_F(Guards, TheCacheIsScopedByKeyAndSaltOnEveryRoute) {
    options.keys = {.tenants = {"alice", "bob"}, .admins = {"root"}};
    restart();
    for (const char* path : kGenerationPaths) {
        SCOPED_TRACE(path);
        get("/flush_cache", bearer("root"));
        for (const bool again : {false, true}) {
            for (const char* key : {"alice", "bob", "root"}) {
                EXPECT_EQ(hits(path, key), again) << key;
            }
            for (const char* salt : {R"("cache_salt": "ab",)", R"("extra_key": "ab",)",
                                     R"("cache_salt": "a", "extra_key": "b",)"}) {
                EXPECT_EQ(hits(path, "alice", salt), again) << salt;
            }
            EXPECT_EQ(hits(path, "bob", R"("cache_salt": "ab",)"), again);
        }
    }
}

TEST_F(Guards, EachPromptOfABatchMayHaveItsOwnSalt) {
    const std::string batch = R"("prompt": [[1, 2, 3, 4, 5], [1, 2, 3, 4, 5]], "extra_key": )";
    const auto cached = [&](const char* salts) {
        return ask(kCompletions, batch + salts)["usage"]["prompt_tokens_details"]["cached_tokens"];
    };
    EXPECT_EQ(cached(R"(["a", "b"])"), 0);
    EXPECT_EQ(cached(R"(["c", "b"])"), 4);
    EXPECT_TRUE(mentions(post(kCompletions, batch + R"(["a"])").body, {"each of the 2 prompts"}));
    EXPECT_TRUE(mentions(post(kChat, R"("cache_salt": 5)").body, {"cache_salt", "a string"}));
}

TEST_F(Guards, APageOfAnotherOriginCannotDriveTheServer) {
    for (const char* headers : {
             "Origin: https://other.example\r\nSec-Fetch-Site: cross-site\r\n",
             "Origin: http://localhost:1\r\nHost: localhost:2\r\nSec-Fetch-Site: same-site\r\n",
             "Origin: http://localhost:1\r\nHost: localhost:2\r\n",
             "Origin: null\r\n",
         }) {
        const Answer answer =
            post(kChat, "", std::string(headers) + "Content-Type: text/plain\r\n");
        EXPECT_EQ(answer.status, 403) << headers;
        EXPECT_TRUE(mentions(answer.body, {"--allowed-origins"}));
        EXPECT_FALSE(mentions(answer.head, {"Access-Control"}));
    }
    for (const char* path : {"/flush_cache", "/health_generate"}) {
        EXPECT_EQ(status_of(path, "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: image\r\n"), 403);
        EXPECT_EQ(status_of(path, "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n"),
                  403);
        EXPECT_EQ(status_of(path, "Host: 0.0.0.0\r\nUser-Agent: Mozilla/5.0\r\n"), 403);
    }
    EXPECT_EQ(preflight("https://other.example").status, 403);
    EXPECT_EQ(model.engines.stats().steps, 0);
}

TEST_F(Guards, TheServersOwnPageAndTheAddressBarPass) {
    for (const char* headers : {
             "Origin: http://localhost:2\r\nHost: LOCALHOST:2\r\n",
             "Origin: https://proxy.example\r\nHost: 127.0.0.1\r\nSec-Fetch-Site: same-origin\r\n",
         }) {
        EXPECT_EQ(post(kChat, "", headers).status, 200) << headers;
    }
    EXPECT_EQ(status_of("/", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n"), 200);
    EXPECT_EQ(status_of("/", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: iframe\r\n"), 403);
    EXPECT_EQ(status_of("/metrics", "User-Agent: Mozilla/5.0\r\n"), 200);
    EXPECT_EQ(status_of("/flush_cache", "User-Agent: Mozilla/5.0\r\nSec-Fetch-Site: none\r\n"),
              200);
}

TEST_F(Guards, AnAllowedOriginGetsItsPreflightAndEveryAnswer) {
    options.allowed.origins = {parse_origin("HTTPS://App.example:443/")};
    options.keys.tenants = {"sesame"};
    restart();
    const std::string origin = "Origin: https://app.example\r\nSec-Fetch-Site: cross-site\r\n";
    const std::string_view granted = "Access-Control-Allow-Origin: https://app.example\r\n";

    const Answer asked = preflight("https://app.example");
    EXPECT_EQ(asked.status, 200);
    EXPECT_TRUE(mentions(asked.head, {granted, "Allow-Headers: authorization,content-type"}));
    EXPECT_TRUE(mentions(post(kChat, R"("stream": true)", origin + bearer("sesame")).head,
                         {"200 OK", granted, "Vary: Origin"}));
    EXPECT_TRUE(mentions(post(kChat, "", origin).head, {"401", granted}));
    EXPECT_EQ(preflight("https://app.example.org").status, 403);

    options.allowed.origins = {"*"};
    restart();
    EXPECT_EQ(preflight("https://app.example.org").status, 200);
    EXPECT_TRUE(fails_with([] { parse_origin("app.example"); }, {"https://"}));
}

TEST_F(Guards, AnotherSitesNameForThisMachineIsRefusedUnlessAllowed) {
    const char* rebound = "Host: other.example:80\r\nSec-Fetch-Site: same-origin\r\n";
    EXPECT_TRUE(mentions(post(kChat, "", rebound).body, {"other.example", "--allowed-hosts"}));
    EXPECT_EQ(status_of("/metrics", "Host: localhost.other.example\r\n"), 403);
    for (const char* own : {"localhost:1", "app.localhost", "127.0.0.1:1", "[::1]:1"}) {
        EXPECT_EQ(status_of("/metrics", fmt::format("Host: {}\r\n", own)), 200) << own;
    }

    options.allowed.hosts = {"other.example"};
    restart();
    EXPECT_EQ(post(kChat, "", rebound).status, 200);
}

}  // namespace
}  // namespace halfbyte
