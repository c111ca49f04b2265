#pragma once

// Runs a model inside your own program. docs/library.md is the manual.
//
//     halfbyte::Model model("HuggingFaceTB/SmolLM2-135M-Instruct");
//     std::cout << model.chat({{"user", "Why is the sky blue?"}}).text;
//
// Later releases only add to this header: functions, enumerators, and members at the end of a
// struct, whose defaults keep today's behaviour. It needs C++17.

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace halfbyte {
inline namespace v1 {

/// The base of what this library throws. The message names the cause.
class Exception : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The model cannot be found, read or run with these options.
class LoadError : public Exception {
public:
    using Exception::Exception;
};

/// The request is wrong, or too long. The model is unharmed.
class RequestError : public Exception {
public:
    using Exception::Exception;
};

/// Too many requests are waiting. Try again when some have ended.
class OverloadError : public Exception {
public:
    using Exception::Exception;
};

/// A device or a rank has failed. Every later request fails too, until the model is loaded anew.
class EngineError : public Exception {
public:
    using Exception::Exception;
};

/// Each member means what the flag of its name means to `halfbyte serve`, and has its default.
struct LoadOptions {
    enum class Device { automatic, cpu, hip, cuda };
    enum class CacheType { bf16, fp8_e4m3 };
    enum class Drafts { automatic, none, mtp, ngram };

    Device device = Device::automatic;
    std::optional<int> threads{};  // of each rank
    int tp = 1;
    int dp = 1;
    CacheType kv_cache_dtype = CacheType::bf16;
    Drafts speculative_algorithm = Drafts::automatic;
    std::optional<int> context_length{};
    std::optional<int> max_total_tokens{};  // the size of the KV cache
    std::optional<int> max_running_requests{};
    std::optional<int> max_queued_requests{};
    std::string chat_template{};  // a file to use instead of the model's
};

/// Each member means what the field of its name means in the HTTP API. Sampling that is not set
/// follows the model's generation_config.json.
struct RequestOptions {
    std::optional<int> max_tokens{};      // without it, what is left of the context
    std::optional<double> temperature{};  // 0 is greedy
    std::optional<double> top_p{};
    std::optional<int> top_k{};
    std::optional<double> min_p{};
    std::optional<double> repetition_penalty{};
    std::optional<double> frequency_penalty{};
    std::optional<double> presence_penalty{};
    std::optional<std::uint64_t> seed{};  // without it, a random one
    std::vector<std::string> stop{};
    bool ignore_eos = false;
    std::optional<bool> enable_thinking{};  // of a chat; without it, as the template decides
    std::string reasoning_effort{};         // of a chat, such as "low"
};

struct ChatMessage {
    std::string role{};  // "system", "user" or "assistant"
    std::string content{};
    std::string reasoning{};  // of an assistant's earlier turn; the template may leave it out
};

/// What a step has added, in whole UTF-8 characters. One of the two may be empty.
struct Chunk {
    std::string reasoning{};
    std::string text{};
};

enum class FinishReason { stop, length, cancelled };

struct TokenUsage {
    std::int64_t prompt_tokens = 0;
    std::int64_t cached_tokens = 0;  // of the prompt's
    std::int64_t completion_tokens = 0;
    std::int64_t reasoning_tokens = 0;  // of the completion's
};

/// A whole answer. Only a chat has its reasoning set apart from its text.
struct Completion {
    std::string reasoning{};
    std::string text{};
    FinishReason finish_reason = FinishReason::stop;
    TokenUsage usage{};
};

/// A request under way. It runs whether or not it is read, and keeps its model loaded. Destroying
/// it cancels it. Any thread may call it, until it is moved from.
class Stream {
public:
    Stream(Stream&& other) noexcept;
    Stream& operator=(Stream&& other) noexcept;
    ~Stream();

    /// Waits for more of the answer. Returns nothing after its end. Throws EngineError.
    std::optional<Chunk> next();

    /// Waits for the end, and returns everything, with what `next` gave. Throws EngineError.
    Completion result();

    /// Returns at once. The request ends after the step under way, unless it has ended already.
    void cancel();

private:
    friend class Model;
    struct State;

    explicit Stream(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

/// A loaded model, which copies share. Any thread may call it. Requests that are under way at the
/// same time run in one batch, and each gives the text that it would give alone.
class Model {
public:
    /// `path` is a checkpoint's folder, or its id on the Hugging Face hub. Throws LoadError.
    explicit Model(const std::string& path, const LoadOptions& options = {});

    // No move is declared, so that no Model is ever empty.
    Model(const Model&) = default;
    Model& operator=(const Model&) = default;

    // These start a request and return. They throw RequestError and OverloadError.
    [[nodiscard]] Stream stream(const std::string& prompt,
                                const RequestOptions& options = {}) const;
    [[nodiscard]] Stream stream_chat(const std::vector<ChatMessage>& messages,
                                     const RequestOptions& options = {}) const;

    // These also wait for its result.
    Completion generate(const std::string& prompt, const RequestOptions& options = {}) const;
    Completion chat(const std::vector<ChatMessage>& messages,
                    const RequestOptions& options = {}) const;

    /// The most tokens in a prompt and its output.
    int context_length() const;

private:
    struct State;

    std::shared_ptr<State> state_;
};

enum class Verbosity { errors, warnings, info };

/// What every model of this process logs to stderr. The default is `warnings`.
void set_verbosity(Verbosity verbosity);

/// Such as "0.1.0".
std::string version();

}  // namespace v1
}  // namespace halfbyte
