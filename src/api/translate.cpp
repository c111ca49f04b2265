#include "api/translate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/strings.h"
#include "device/communicator.h"
#include "runtime/chat/chat.h"

namespace halfbyte {
namespace {

// In the order of the public header's enumerators, which only grow.
constexpr std::array kDevices = {Device::automatic, Device::cpu, Device::hip, Device::cuda};
constexpr std::array<std::optional<DraftMethod>, 4> kDraftMethods = {
    std::nullopt, DraftMethod::none, DraftMethod::mtp, DraftMethod::ngram};

template <class Target>
void set_checked(Target& target, const char* name, std::optional<int> value, int least = 1,
                 int most = std::numeric_limits<int>::max()) {
    if (!value) {
        return;
    }
    const int number = *value;
    if (number < least || number > most) {
        fail("'{}' must be from {} to {}, but is {}", name, least, most, number);
    }
    target = number;
}

GenerationRequest start_request(const ServedModel& model, const RequestOptions& options,
                                int least_tokens) {
    GenerationRequest request =
        make_request(model, {.temperature = options.temperature,
                             .top_p = options.top_p,
                             .min_p = options.min_p,
                             .top_k = options.top_k,
                             .repetition_penalty = options.repetition_penalty,
                             .frequency_penalty = options.frequency_penalty,
                             .presence_penalty = options.presence_penalty,
                             .seed = options.seed,
                             .stop = options.stop,
                             .ignore_eos = options.ignore_eos});
    set_checked(request.max_tokens, "max_tokens", options.max_tokens, least_tokens);
    return request;
}

}  // namespace

ModelOptions to_model_options(const std::string& path, const LoadOptions& options) {
    ModelOptions result{.model_path = path,
                        .chat_template = options.chat_template,
                        .device = kDevices.at(static_cast<int>(options.device)),
                        .speculation = {.method = kDraftMethods.at(
                                            static_cast<int>(options.speculative_algorithm))},
                        .ranks = {.joins_launcher = false}};
    SizingOptions& sizing = result.sizing;
    if (options.kv_cache_dtype == LoadOptions::CacheType::fp8_e4m3) {
        sizing.cache_format = CacheFormat::fp8_e4m3;
    }

    set_checked(result.threads, "threads", options.threads, 1, kMaxRankThreads);
    set_checked(result.ranks.layout.tp, "tp", options.tp, 1, kMaxGroupSize);
    set_checked(result.ranks.layout.dp, "dp", options.dp, 1, kMaxReplicas);
    set_checked(sizing.context_length, "context_length", options.context_length);
    set_checked(sizing.max_total_tokens, "max_total_tokens", options.max_total_tokens);
    sizing.may_run_fewer = !options.max_running_requests;
    set_checked(sizing.max_running, "max_running_requests", options.max_running_requests, 1,
                kMaxRunningRequests);
    set_checked(result.engine.max_queued, "max_queued_requests", options.max_queued_requests, 0);
    return result;
}

GenerationRequest to_request(const ServedModel& model, const std::string& prompt,
                             const RequestOptions& options) {
    if (options.enable_thinking) {
        fail("'enable_thinking' is for a chat, since only its template can obey it");
    }
    if (!options.reasoning_effort.empty()) {
        fail("'reasoning_effort' is for a chat, since only its template can obey it");
    }
    GenerationRequest request = start_request(model, options, 0);
    add_prompt(request, model, prompt);
    return request;
}

GenerationRequest to_request(const ServedModel& model, const std::vector<ChatMessage>& messages,
                             const RequestOptions& options) {
    if (model.chat_template == nullptr) {
        fail("the model has no chat template; give one in LoadOptions::chat_template");
    }
    const std::string& effort = options.reasoning_effort;
    if (!is_among(effort, {"", "none"}) && std::ranges::count(kEfforts, effort) == 0) {
        fail("'reasoning_effort' must be none or one of {}", fmt::join(kEfforts, ", "));
    }
    Conversation conversation{.thinking = {.enabled = options.enable_thinking, .effort = effort}};
    for (const ChatMessage& message : messages) {
        if (!is_among(message.role, {"system", "developer", "user", "assistant", "tool"})) {
            fail(
                R"('messages[{}].role' must be "system", "developer", "user", "assistant" or "tool")",
                conversation.messages.size());
        }
        conversation.add_message(message.role, message.content, message.reasoning);
    }

    GenerationRequest request = start_request(model, options, 1);
    add_chat(request, model, std::move(conversation));
    return request;
}

}  // namespace halfbyte
