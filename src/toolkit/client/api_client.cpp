#include "toolkit/client/api_client.h"

#include <curl/curl.h>
#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "toolkit/client/curl_loop.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLargestReply = 64 << 20;
constexpr long kConnectSeconds = 30;
constexpr std::chrono::milliseconds kLongestPoll{50};
constexpr std::chrono::milliseconds kLongestDelay = std::chrono::minutes(2);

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

}  // namespace

struct ApiClient::Call {
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
    std::string request;
    std::string reply;
    OnData on_data;
    OnReply on_reply;
    int retries = 0;
    std::list<Call>::iterator place;
};

ApiClient::ApiClient(ApiOptions options)
    : options_(std::move(options)), url_(options_.base_url), loop_(std::make_unique<CurlLoop>()) {
    headers_ = make_headers(options_.api_key);
}

ApiClient::~ApiClient() {
    for (const Call& call : calls_) {
        curl_multi_remove_handle(loop_->multi(), call.curl.get());
    }
}

std::size_t ApiClient::receive(char* data, std::size_t /*one*/, std::size_t size, void* call) {
    Call& receiver = *static_cast<Call*>(call);
    long status = 0;
    curl_easy_getinfo(receiver.curl.get(), CURLINFO_RESPONSE_CODE, &status);
    if (receiver.on_data && status == 200) {
        receiver.on_data({data, size});
        return size;
    }
    receiver.reply.append(data, size);
    return receiver.reply.size() > kLargestReply ? 0 : size;
}

void ApiClient::send(std::string_view route, std::string body, OnReply on_reply, OnData on_data) {
    Call& call = calls_.emplace_back();
    call.place = std::prev(calls_.end());
    call.request = std::move(body);
    call.on_data = std::move(on_data);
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
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &call);
    if (!call.request.empty()) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.request.c_str());
    }
    if (url_.is_loopback()) {
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    }
    if (const char* file = std::getenv("SSL_CERT_FILE"); file != nullptr && *file != '\0') {
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    }
    curl_multi_add_handle(loop_->multi(), curl);
}

int ApiClient::open_requests() const {
    return static_cast<int>(calls_.size());
}

void ApiClient::poll(Clock::time_point deadline) {
    while (!waiting_.empty() && waiting_.begin()->first <= Clock::now()) {
        Call& call = *waiting_.extract(waiting_.begin()).mapped();
        call.reply.clear();
        curl_multi_add_handle(loop_->multi(), call.curl.get());
    }
    loop_->run_once(std::min(deadline, Clock::now() + kLongestPoll));

    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(loop_->multi(), &left)) {
        void* call = nullptr;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish(*static_cast<Call*>(call), message->data.result);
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

std::string ApiClient::hide_key(const std::string& text) const {
    return boost::replace_all_copy(text, options_.api_key,
                                   std::string(options_.api_key.size(), '*'));
}

void ApiClient::finish(Call& call, int curl_result) {
    const auto result = static_cast<CURLcode>(curl_result);
    long status = 0;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(call.curl.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(call.curl.get(), CURLINFO_RETRY_AFTER, &retry_after);
    curl_multi_remove_handle(loop_->multi(), call.curl.get());

    if (!call.on_data && call.retries < options_.retries && worth_retrying(result, status)) {
        const std::chrono::milliseconds asked =
            std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, 3600));
        const auto backoff = options_.retry_delay * (1 << std::min(call.retries++, 16));
        waiting_.emplace(Clock::now() + std::min(std::max(asked, backoff), kLongestDelay), &call);
        return;
    }

    ApiReply reply = {static_cast<int>(status), std::move(call.reply)};
    if (result != CURLE_OK) {
        reply = {
            0, result == CURLE_WRITE_ERROR ? "The reply is too large" : curl_easy_strerror(result)};
    } else if (status != 200) {
        reply.body = hide_key(reply.body);
    }
    const OnReply on_reply = std::move(call.on_reply);
    calls_.erase(call.place);
    on_reply(std::move(reply));
}

}  // namespace halfbyte
