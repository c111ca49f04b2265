#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <future>

#include "cli/program.h"
#include "halfbyte/halfbyte.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

const std::string kToy = "models/tiny-glm";
const std::string kProblem =
    "Mia has 23 apples. She buys 14 more. Then she sells 9 of them. How many apples does she have "
    "now?";

// Thousands of steps: a test cancels it long before its end.
const RequestOptions kEndless = {.ignore_eos = true};

LoadOptions on_one_thread() {
    return {.device = LoadOptions::Device::cpu,
            .threads = 1,
            .speculative_algorithm = LoadOptions::Drafts::none};
}

const Model& toy() {
    static const Model model(kToy, on_one_thread());
    return model;
}

std::string command_output(std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {"generate", "--model-path", kToy, "--device", "cpu", "--threads=1"});
    const Ending ending = run(flags);
    EXPECT_EQ(ending.status, 0) << ending.err;
    return ending.out;
}

template <class Thrown, class Action>
std::string message_of(const Action& action) {
    try {
        action();
    } catch (const Thrown& error) {
        return error.what();
    }
    return "nothing was thrown";
}

TEST(Library, ContinuesAPromptAsTheCommandDoes) {
    const RequestOptions options = {
        .max_tokens = 24, .temperature = 3, .top_p = 0.875, .top_k = 40, .seed = 7};
    const Completion completion = toy().generate("Mia has", options);

    EXPECT_EQ(completion.text + "\n",
              command_output({"--prompt", "Mia has", "--max-tokens=24", "--temperature=3",
                              "--top-p=0.875", "--top-k=40", "--seed=7"}));
    EXPECT_NE(completion.text,
              toy().generate("Mia has", {.max_tokens = 24, .temperature = 0}).text);
}

TEST(Library, SplitsTheCommandsChatIntoReasoningAndText) {
    const Completion completion = toy().chat({{"user", kProblem}}, {.temperature = 0});

    EXPECT_EQ(completion.reasoning + "</think>" + completion.text + "\n",
              command_output({"--chat", "--prompt", kProblem, "--temperature=0"}));
    EXPECT_TRUE(completion.text.ends_with("#### 28")) << completion.text;
    EXPECT_EQ(completion.finish_reason, FinishReason::stop);
    EXPECT_GT(completion.usage.reasoning_tokens, 0);
    EXPECT_GT(completion.usage.completion_tokens, completion.usage.reasoning_tokens);
}

TEST(Library, ObeysThinkingStopsAndLengths) {
    const Completion direct = toy().chat(
        {{"user", kProblem}}, {.temperature = 0, .stop = {"####"}, .enable_thinking = false});
    EXPECT_EQ(direct.reasoning, "");
    EXPECT_NE(direct.text, "");
    EXPECT_FALSE(mentions(direct.text, {"#"}));

    const auto thought = [](const RequestOptions& options) {
        return toy().chat({{"user", kProblem}}, options).usage.reasoning_tokens;
    };
    EXPECT_EQ(thought({.max_tokens = 8, .reasoning_effort = "none"}), 0);
    EXPECT_THROW(thought({.reasoning_effort = "some"}), RequestError);

    const Completion cut = toy().generate(kProblem, {.max_tokens = 3, .ignore_eos = true});
    EXPECT_EQ(cut.finish_reason, FinishReason::length);
    EXPECT_EQ(cut.usage.completion_tokens, 3);
    EXPECT_GT(toy().generate(kProblem, {.max_tokens = 1}).usage.cached_tokens, 0);
}

TEST(Library, RunsToTheEndOfTheContextWithoutALimit) {
    LoadOptions options = on_one_thread();
    options.context_length = 48;
    const Model model(kToy, options);

    const TokenUsage usage = model.generate("Mia has", kEndless).usage;
    EXPECT_EQ(model.context_length(), 48);
    EXPECT_EQ(usage.prompt_tokens + usage.completion_tokens, 48);
}

TEST(Library, StreamsWhatItsResultHolds) {
    Stream stream = toy().stream_chat({{"user", kProblem}}, {.temperature = 0});
    Chunk joined;
    while (const std::optional<Chunk> chunk = stream.next()) {
        EXPECT_NE(chunk->reasoning + chunk->text, "");
        joined.reasoning += chunk->reasoning;
        joined.text += chunk->text;
    }

    const Completion whole = toy().chat({{"user", kProblem}}, {.temperature = 0});
    EXPECT_EQ(joined.reasoning, whole.reasoning);
    EXPECT_EQ(joined.text, whole.text);
    EXPECT_EQ(stream.result().text, whole.text);
    EXPECT_FALSE(stream.next());

    stream.cancel();
    EXPECT_EQ(stream.result().finish_reason, FinishReason::stop);
}

TEST(Library, CancelsWhileAnotherThreadWaits) {
    Stream stream = toy().stream("Mia has", kEndless);
    const std::string first = stream.next().value().text;
    auto waiter = std::async(std::launch::async, [&] { return stream.result(); });
    stream.cancel();

    const Completion completion = waiter.get();
    EXPECT_EQ(completion.finish_reason, FinishReason::cancelled);
    EXPECT_TRUE(completion.text.starts_with(first));
}

TEST(Library, AnswersOthersWhileALongRequestRuns) {
    Stream endless = toy().stream("Mia has", kEndless);
    EXPECT_EQ(toy().chat({{"user", kProblem}}, {.temperature = 0}).finish_reason,
              FinishReason::stop);

    endless.cancel();
    EXPECT_EQ(endless.result().finish_reason, FinishReason::cancelled);
}

TEST(Library, GivesManyThreadsTheTextThatEachGetsAlone) {
    const auto sample = [](int seed) {
        return toy().generate("Mia has", {.max_tokens = 16, .temperature = 3, .seed = seed}).text;
    };
    std::vector<std::future<std::string>> together(8);
    for (int seed = 0; seed < 8; ++seed) {
        together[seed] = std::async(std::launch::async, sample, seed);
    }
    for (const std::future<std::string>& text : together) {
        text.wait();
    }
    for (int seed = 0; seed < 8; ++seed) {
        EXPECT_EQ(together[seed].get(), sample(seed));
    }
    EXPECT_NE(sample(0), sample(1));
}

TEST(Library, RefusesAFullQueueAndFreesADroppedStream) {
    LoadOptions options = on_one_thread();
    options.max_running_requests = 1;
    options.max_queued_requests = 1;
    const Model model(kToy, options);

    std::optional<Stream> running = model.stream("Mia has", kEndless);
    Stream waiting = model.stream("Mia has", {.max_tokens = 2});
    EXPECT_TRUE(mentions(message_of<OverloadError>([&] { model.generate("Mia"); }), {"queue"}));

    running.reset();
    EXPECT_GT(waiting.result().usage.completion_tokens, 0);
}

TEST(Library, KeepsAModelForItsStreamAndIgnoresALauncher) {
    LoadOptions options = on_one_thread();
    options.tp = 2;
    options.kv_cache_dtype = LoadOptions::CacheType::fp8_e4m3;
    options.speculative_algorithm = LoadOptions::Drafts::mtp;

    setenv("PMI_RANK", "1", 1);
    setenv("PMI_SIZE", "4", 1);
    Stream stream = Model(kToy, options).stream_chat({{"user", kProblem}}, {.temperature = 0});
    EXPECT_TRUE(stream.result().text.ends_with("#### 28"));
    unsetenv("PMI_RANK");
    unsetenv("PMI_SIZE");
}

TEST(Library, NamesWhatKeepsAModelFromLoading) {
    const auto error = [](const std::string& path, const LoadOptions& options) {
        return message_of<LoadError>([&] { const Model model(path, options); });
    };
    EXPECT_TRUE(mentions(error("/no/such/model", {}), {"/no/such/model"}));
    EXPECT_TRUE(mentions(error(kToy, {.threads = 0}), {"'threads'", "is 0"}));
    EXPECT_TRUE(mentions(error(kToy, {.tp = 3}), {"3"}));
    EXPECT_TRUE(mentions(error(kToy, {.context_length = 1 << 30}), {"4096"}));
    EXPECT_TRUE(mentions(error(kToy, {.chat_template = "/no/such.jinja"}), {"/no/such.jinja"}));
}

TEST(Library, NamesWhatIsWrongWithARequestAndCarriesOn) {
    const auto error = [](const std::string& prompt, const RequestOptions& options) {
        return message_of<RequestError>([&] { toy().generate(prompt, options); });
    };
    EXPECT_TRUE(mentions(error("", {}), {"prompt", "at least one token"}));
    EXPECT_TRUE(mentions(error("Mia", {.max_tokens = 5000}), {"max_tokens", "4096"}));
    EXPECT_TRUE(mentions(error("Mia", {.temperature = -1}), {"temperature"}));
    EXPECT_TRUE(mentions(error("Mia", {.top_p = std::nan("")}), {"top_p"}));
    EXPECT_TRUE(mentions(error("Mia", {.stop = {""}}), {"stop"}));
    EXPECT_TRUE(mentions(error("Mia", {.enable_thinking = true}), {"for a chat"}));

    const auto chat_error = [](const std::vector<ChatMessage>& messages) {
        return message_of<RequestError>([&] { toy().chat(messages); });
    };
    EXPECT_TRUE(mentions(chat_error({}), {"at least one message"}));
    EXPECT_TRUE(mentions(chat_error({{"robot\xFF", "Hello"}}), {"role"}));

    EXPECT_EQ(toy().chat({{"developer", "Hi"}}, {.max_tokens = 1}).usage.prompt_tokens,
              toy().chat({{"system", "Hi"}}, {.max_tokens = 1}).usage.prompt_tokens);
    EXPECT_EQ(toy().chat({{"user", "Caf\xE9"}}, {.max_tokens = 1}).usage.completion_tokens, 1);
}

TEST(Library, LogsALoadOnlyWhenAsked) {
    const auto log_of_load = [] {
        testing::internal::CaptureStderr();
        const Model model(kToy, on_one_thread());
        return testing::internal::GetCapturedStderr();
    };
    EXPECT_EQ(log_of_load(), "");

    set_verbosity(Verbosity::info);
    EXPECT_TRUE(mentions(log_of_load(), {"KV cache"}));
    set_verbosity(Verbosity::warnings);
}

TEST(Library, HasTheProgramsVersion) {
    EXPECT_EQ(run({"--version"}).out, "halfbyte " + version() + "\n");
}

}  // namespace
}  // namespace halfbyte
