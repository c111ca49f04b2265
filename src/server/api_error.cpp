#include "server/api_error.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/memory_budget.h"
#include "engine/engine.h"
#include "runtime/invalid_request.h"

namespace halfbyte {
namespace {

/// OpenAI's and Anthropic's SDKs pass over a longer one.
constexpr double kLongestRetryAfter = 60;

/// The JSON library's messages may quote the request, so only their code is kept.
std::string_view cause_for_log(std::string_view message) {
    return message.starts_with("[json.") ? message.substr(0, message.find(']') + 1) : message;
}

}  // namespace

ApiError current_api_error() {
    try {
        throw;
    } catch (const ApiError& error) {
        return error;
    } catch (const InvalidRequest& error) {
        return {400, error.what(), error.field, error.code};
    } catch (const QueueFull& error) {
        ApiError refusal(429, error.what(), "", "queue_full");
        refusal.retry_after_seconds = static_cast<int>(
            std::clamp(std::ceil(error.retry_after_seconds), 1.0, kLongestRetryAfter));
        return refusal;
    } catch (const OverBudget& error) {
        return {error.passes ? 429 : 400, error.what(), "", error.passes ? "server_busy" : ""};
    } catch (const Error& error) {
        return {400, error.what()};
    } catch (const std::exception& error) {
        log_error("A request failed inside the server: {}", cause_for_log(error.what()));
        return {500, "The server failed to handle the request; its log has the cause."};
    }
}

}  // namespace halfbyte
