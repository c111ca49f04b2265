// Reading streams, and loading a server whose every reply a test scripts.

#include "toolkit/bench/driver.h"

#include <gtest/gtest.h>

#include <mutex>

#include "server/http/http.h"
#include "support/errors.h"
#include "toolkit/bench/server_counters.h"

namespace halfbyte::bench {
namespace {

constexpr std::string_view kChunk = "data: {\"choices\": [{\"text\": \"a b c\"}]}\n\n";
constexpr std::string_view kLastChunk =
    "data: {\"choices\": [{\"text\": \"\", \"finish_reason\": \"length\"}]}\n\n";

std::string usage_chunk(int in, int out, int cached = 0) {
    return fmt::format(R"(data: {{"choices": [], "usage": {{"prompt_tokens": {}, )"
                       R"("completion_tokens": {}, "prompt_tokens_details": )"
                       R"({{"cached_tokens": {}}}}}}})"
                       "\n\ndata: [DONE]\n\n",
                       in, out, cached);
}

/// Part i comes at i + 1 seconds, a byte at a time.
Answer read_parts(const std::vector<std::string_view>& parts, const ApiReply& reply = {200}) {
    AnswerStream stream(100, 50);
    double now = 0;
    for (const std::string_view part : parts) {
        ++now;
        for (const char& byte : part) {
            stream.feed({&byte, 1}, now);
        }
    }
    return stream.finish(reply, now + 1);
}

TEST(AnswerStream, TimesTextAndCountsFromUsage) {
    const Timing timing =
        read_parts(
            {
                ": keep-alive\r\n\r\n",
                "data:{\"choices\": [{\"delta\": {\"role\": \"a\", \"content\": \"\"}}]}\r\n",
                "data: {\"choices\": [{\"delta\": {\"reasoning_content\": \"hm\"}}]}\r\n\r\n",
                "",
                "data: {\"choices\": [{\"delta\": {\"content\": \"x\"}}], \"usage\": null}\n",
                usage_chunk(7, 9, 4),
            })
            .timing;
    EXPECT_EQ(timing.failure, "");
    EXPECT_EQ(timing.first_token, 3);
    EXPECT_EQ(timing.end, 5);
    EXPECT_EQ(timing.gaps, std::vector<float>{2});
    EXPECT_EQ(timing.input_tokens, 7);
    EXPECT_EQ(timing.output_tokens, 9);
    EXPECT_EQ(timing.cached_tokens, 4);
}

TEST(AnswerStream, NamesEachWayOfFailing) {
    const auto cause = [](const std::vector<std::string_view>& parts,
                          const ApiReply& reply = {200}) {
        return read_parts(parts, reply).timing.failure;
    };
    EXPECT_EQ(cause({}, {429, "{}"}), "HTTP 429");
    EXPECT_EQ(cause({kChunk}, {0, "Timeout was reached"}), "Timeout was reached");
    EXPECT_EQ(cause({kChunk}), "The stream was cut short");
    EXPECT_EQ(cause({kChunk, "data: [DONE]"}), "The server reported no usage");
    EXPECT_EQ(cause({kChunk, "data: {\"error\": {}}\n", usage_chunk(1, 1)}),
              "An error in the stream");
    EXPECT_EQ(cause({"data: {\"choi\n"}), "A chunk is not JSON");
    EXPECT_EQ(cause({"{\"choices\": []}"}), "The reply is not a stream of completions");

    const Answer at_limit = read_parts({kChunk, kLastChunk});
    EXPECT_EQ(at_limit.timing.output_tokens, 50);
    EXPECT_FALSE(at_limit.has_usage);
}

TEST(RequestWriter, TextHasExactlyTheTokensThatWereMeant) {
    const Tokenizer tokenizer("models/tiny-glm");
    const std::string body = RequestWriter({.text_prompts = true, .tokenizer = tokenizer}, "m")
                                 .body({{{1, 200}, {2, 100}}, 5});
    const std::size_t start = body.find("\"prompt\":\"") + 10;
    EXPECT_EQ(tokenizer.encode(body.substr(start, body.size() - start - 2), false).size(), 300U);
}

TEST(ServerCounters, GiveRatesOfTheTimeBetweenTwoReadings) {
    const Counters before = parse_counters(
        "# HELP x\nvllm:spec_decode_num_drafts_total{engine=\"0\",m=\"a} b\"} 10.0\n"
        "vllm:spec_decode_num_accepted_tokens_total 100\n");
    const Counters after = parse_counters(
        "vllm:spec_decode_num_drafts_total{engine=\"0\"} 20\n"
        "vllm:spec_decode_num_drafts_total{engine=\"1\"} 1e1 1700000000\n"
        "vllm:spec_decode_num_accepted_tokens_total 130\n");
    EXPECT_EQ(accept_length(before, after), 2.5);
    EXPECT_FALSE(accept_length(after, after));
    EXPECT_FALSE(cache_hit_rate(before, after));
}

class Driving : public testing::Test {
protected:
    DriverOptions options() const {
        return {.api = {.base_url = fmt::format("127.0.0.1:{}", server.port()),
                        .api_key = "secret-key",
                        .timeout = std::chrono::seconds(120)}};
    }

    void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
        const std::lock_guard lock(mutex);
        if (request.path == "/v1/models") {
            exchange->respond({200, R"({"data": [{"id": "m", "max_model_len": 500}]})"});
        } else if (request.path == "/server_info") {
            exchange->respond({200, R"({"internal_states": [{"avg_spec_accept_length": 3}]})"});
        } else if (request.method == "GET") {
            exchange->respond({404});
        } else if (bodies.push_back(request.body); refuses(bodies.size())) {
            exchange->respond({400, R"({"error": {"message": "No, thanks"}})"});
        } else {
            exchange->begin_stream();
            exchange->write(first_chunk);
            held.push_back(exchange);
        }
        if (held.size() == batch) {
            for (const auto& waiting : std::exchange(held, {})) {
                waiting->write(std::string(kLastChunk) + usage_chunk(10, 6, 5));
                waiting->end_stream();
            }
        }
    }

    std::function<bool(std::size_t)> refuses = [](std::size_t /*number*/) { return false; };
    std::string first_chunk{kChunk};
    std::size_t batch = 1;  // no stream ends until this many are open
    std::mutex mutex;
    std::vector<std::string> bodies;

    const Limits limits{};
    HttpServer server{"127.0.0.1", 0, limits, {.request = std::bind_front(&Driving::handle, this)}};
    std::vector<std::shared_ptr<Exchange>> held;
};

TEST_F(Driving, WarmUpIsExtraAndLeftOut) {
    const Workload workload(
        {.input_len = 10, .output_len = 6, .cache_hit_rate = 0.5, .num_prompts = 30});
    Driver driver(options(), workload);
    driver.warm_up();
    const Point point = driver.measure(1000, {});

    EXPECT_EQ(bodies.size(), 16U + 1 + 30);
    EXPECT_TRUE(mentions(bodies.back(), {R"("model":"m")", R"("max_tokens":6)", R"("prompt":[)"}));
    EXPECT_EQ(point.completed, 30);
    EXPECT_EQ(point.total_output_tokens, 180);
    EXPECT_EQ(point.cache_hit_rate, 0.5);
    EXPECT_EQ(point.accept_length, 3);
}

TEST_F(Driving, SendsWithoutWaitingForAnswers) {
    batch = 300;
    const Workload workload({.input_len = 10, .output_len = 6, .num_prompts = 300});
    EXPECT_EQ(Driver(options(), workload).measure(5000, {}).completed, 300);
}

TEST_F(Driving, ReportsFailuresAndCountsThatDisagree) {
    refuses = [](std::size_t number) { return number % 4 == 0; };
    const Workload workload({.input_len = 40, .output_len = 9, .num_prompts = 20});
    const Point point = Driver(options(), workload).measure(kUnpaced, {.max_ttft = 1000});

    EXPECT_EQ(bodies.size(), 20U);
    EXPECT_EQ(point.failures, (std::map<std::string, int>{{"HTTP 400", 5}}));
    EXPECT_FALSE(point.meets_bound);
    EXPECT_TRUE(mentions(testing::PrintToString(point.warnings),
                         {"150 prompt tokens, not the 600", "90 output tokens, not the 135",
                          "50% of the prompts cached"}));
}

TEST_F(Driving, HidesTheKeyInAStreamsError) {
    first_chunk = "data: {\"error\": \"No credit for secret-key\"}\n\n";
    const Workload workload({.input_len = 10, .output_len = 6});
    EXPECT_TRUE(fails_with([&] { Driver(options(), workload).warm_up(); }, {"No credit for ***"}));
}

TEST_F(Driving, StopsEarlyIfNothingCouldWork) {
    refuses = [](std::size_t /*number*/) { return true; };
    const Workload small({.input_len = 10, .output_len = 6});
    EXPECT_TRUE(fails_with([&] { Driver(options(), small).warm_up(); },
                           {"HTTP 400: No, thanks", "--text-prompts"}));

    const Workload large({.preset = Preset::long_prompts});
    EXPECT_TRUE(fails_with([&] { Driver(options(), large).warm_up(); }, {"21000", "500"}));
}

}  // namespace
}  // namespace halfbyte::bench
