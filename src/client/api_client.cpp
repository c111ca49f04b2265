#include "client/api_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"

namespace halfbyte {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLargestReply = 64 << 20;
constexpr long kConnectSeconds = 30;
constexpr int kPollMilliseconds = 50;
constexpr std::chrono::milliseconds kLongestDelay = std::chrono::minutes(2);

std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    std::string& body = *static_cast<std::string*>(context);
    body.append(data, size);
    return body.size() > kLargestReply ? 0 : size;
}

bool worth_retrying(CURLcode result, long status) {
    if (result != CURLE_OK) {
        return result != CURLE_OPERATION_TIMEDOUT && result != CURLE_WRITE_ERROR &&
               result != CURLE_PEER_FAILED_VERIFICATION;
    }
    return status == 408 || status == 409 || status == 429 || status >= 500;
}

std::shared_ptr<void> make_headers(const std::string& api_key) {
    if (std::ranges::any_of(api_key, [](unsigned char c) { return c < ' ' || c > '~'; })) {
        fail("the API key has characters that no key has");
    }
    curl_slist* list = curl_slist_append(nullptr, "Content-Type: application/json");
    list = curl_slist_append(list, "Expect:");
    if (!api_key.empty()) {
        list = curl_slist_append(list, ("Authorization: Bearer " + api_key).c_str());
    }
    return {list, curl_slist_free_all};
}

/// Some servers repeat a wrong key in their refusal.
void hide_key(std::string& text, const std::string& key) {
    std::size_t at = 0;
    while (!key.empty() && (at = text.find(key, at)) != std::string::npos) {
        text.replace(at, key.size(), key.size(), '*');
        at += key.size();
    }
}

}  // namespace

struct ApiClient::Call {
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
    std::string request;
    std::string reply;
    OnReply on_reply;
    int retries = 0;
    std::optional<Clock::time_point> due = Clock::now();  // nothing while it is in flight
};

ApiClient::ApiClient(ApiOptions options) : options_(std::move(options)), url_(options_.base_url) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_.reset(started == CURLE_OK ? curl_multi_init() : nullptr, curl_multi_cleanup);
    if (!multi_) {
        fail("libcurl cannot start");
    }
    headers_ = make_headers(options_.api_key);
}

ApiClient::~ApiClient() {
    for (const Call& call : calls_) {
        curl_multi_remove_handle(multi_.get(), call.curl.get());
    }
}

void ApiClient::send(std::string_view route, std::string body, OnReply on_reply) {
    Call& call = calls_.emplace_back();
    call.request = std::move(body);
    call.on_reply = std::move(on_reply);

    CURL* curl = call.curl.get();
    curl_easy_setopt(curl, CURLOPT_PRIVATE, &call);
    curl_easy_setopt(curl, CURLOPT_URL, url_.of(route).c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "halfbyte");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(options_.timeout.count()));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &call.reply);
    if (!call.request.empty()) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.request.c_str());
    }
    if (url_.is_loopback()) {
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    }
    if (const char* file = std::getenv("SSL_CERT_FILE"); file != nullptr && *file != '\0') {
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    }
}

int ApiClient::open_requests() const {
    return static_cast<int>(calls_.size());
}

void ApiClient::poll() {
    start_due_calls();
    int running = 0;
    curl_multi_perform(multi_.get(), &running);
    if (!finish_calls()) {
        curl_multi_poll(multi_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    }
}

ApiReply ApiClient::fetch(std::string_view route, std::string body) {
    // Shared, since another request's callback may throw and leave this one open.
    const auto result = std::make_shared<std::optional<ApiReply>>();
    send(route, std::move(body), [result](ApiReply reply) { *result = std::move(reply); });
    while (!*result) {
        poll();
    }
    return std::move(**result);
}

void ApiClient::start_due_calls() {
    const Clock::time_point now = Clock::now();
    for (Call& call : calls_) {
        if (call.due && *call.due <= now) {
            call.due.reset();
            call.reply.clear();
            curl_multi_add_handle(multi_.get(), call.curl.get());
        }
    }
}

bool ApiClient::finish_calls() {
    bool any = false;
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
        void* call = nullptr;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish(*static_cast<Call*>(call), message->data.result);
        any = true;
    }
    return any;
}

void ApiClient::finish(Call& call, int curl_result) {
    const auto result = static_cast<CURLcode>(curl_result);
    long status = 0;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(call.curl.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(call.curl.get(), CURLINFO_RETRY_AFTER, &retry_after);
    curl_multi_remove_handle(multi_.get(), call.curl.get());

    if (call.retries < options_.retries && worth_retrying(result, status)) {
        const std::chrono::milliseconds asked =
            std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, 3600));
        const auto backoff = options_.retry_delay * (1 << std::min(call.retries++, 16));
        call.due = Clock::now() + std::min(std::max(asked, backoff), kLongestDelay);
        return;
    }

    ApiReply reply = {static_cast<int>(status), std::move(call.reply)};
    if (result != CURLE_OK) {
        reply = {
            0, result == CURLE_WRITE_ERROR ? "The reply is too large" : curl_easy_strerror(result)};
    } else if (status != 200) {
        hide_key(reply.body, options_.api_key);
    }
    const OnReply on_reply = std::move(call.on_reply);
    calls_.remove_if([&](const Call& other) { return &other == &call; });
    on_reply(std::move(reply));
}

}  // namespace halfbyte
