#include "toolkit/client/api_url.h"
#include "support/errors.h"

#include <gtest/gtest.h>

namespace halfbyte {
namespace {

bool gets_key(const std::string& url, std::string_view openai_base_url = "") {
    return ApiUrl(url).may_get_environment_key(openai_base_url);
}

TEST(ApiUrls, AreTakenAsUsersPasteThem) {
    for (const char* url : {"h:1", "http://h:1/", "http://h:1/v1/", "h:1/v1/chat/completions"}) {
        EXPECT_EQ(ApiUrl(url).of("/models"), "http://h:1/v1/models");
    }
    const ApiUrl url("https://me:word@h/api/v4?key=1");
    EXPECT_EQ(url.of("/models"), "https://me:word@h/api/v4/models?key=1");
    EXPECT_EQ(url.shown(), "https://h/api/v4");
    EXPECT_TRUE(fails_with([] { ApiUrl("ftp://h"); }, {"http or https"}));
}

TEST(EnvironmentKey, GoesToLoopback) {
    for (const char* url : {"127.0.0.1:30000", "http://LocalHost/v1", "http://[::1]:8000",
                            "http://127.8.0.2", "http://0.0.0.0:30000"}) {
        EXPECT_TRUE(gets_key(url)) << url;
        EXPECT_TRUE(gets_key(url, "https://ours.example")) << url;
    }
}

TEST(EnvironmentKey, GoesToOpenAiOnlyIfNoOtherHostIsNamed) {
    EXPECT_TRUE(gets_key("https://api.openai.com/v1"));
    EXPECT_FALSE(gets_key("https://api.openai.com/v1", "https://ours.example/v1"));
    EXPECT_FALSE(gets_key("https://api.openai.com/v1", "ftp://"));
    EXPECT_TRUE(gets_key("https://OURS.example/other/v1", " https://ours.example/v1\n"));
}

TEST(EnvironmentKey, GoesToNoHostThatOnlyLooksRight) {
    for (const char* url :
         {"https://other.example", "http://192.0.2.1:30000", "https://api.openai.com.other.example",
          "https://api.openai.com@other.example", "https://other.example/api.openai.com",
          "http://127.0.0.1.other.example", "http://localhost.other.example",
          "http://localhost:80@other.example"}) {
        EXPECT_FALSE(gets_key(url)) << url;
    }
}

TEST(EnvironmentKey, GoesUnencryptedOnlyIfTheNamedUrlDoes) {
    EXPECT_FALSE(gets_key("http://api.openai.com/v1"));
    EXPECT_FALSE(gets_key("ours.example", "https://ours.example"));
    EXPECT_TRUE(gets_key("ours.example:30000", "http://ours.example:30000/v1"));
    EXPECT_TRUE(gets_key("https://ours.example", "http://ours.example"));
}

}  // namespace
}  // namespace halfbyte
