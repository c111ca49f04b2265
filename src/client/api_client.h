#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "client/api_url.h"

namespace halfbyte {

struct ApiOptions {
    std::string base_url;
    std::string api_key;
    std::chrono::seconds timeout{0};  // for one attempt; 0 is no limit

    /// After a broken connection, 408, 409, 429 or 5xx. A timeout is not tried again.
    int retries = 3;
    std::chrono::milliseconds retry_delay{500};  // doubles each time, unless Retry-After is longer
};

struct ApiReply {
    int status = 0;    // 0 if no whole response came
    std::string body;  // for status 0, the cause
};

/// Many HTTP requests at once, all on the caller's thread. It follows no redirect, so the key goes
/// only where the user sent it.
class ApiClient {
public:
    using OnReply = std::function<void(ApiReply)>;

    explicit ApiClient(ApiOptions options);
    ApiClient(const ApiClient&) = delete;
    ApiClient& operator=(const ApiClient&) = delete;
    ~ApiClient();

    const ApiUrl& url() const { return url_; }

    /// Starts a POST of JSON, or a GET if the body is empty. `poll` calls `on_reply`.
    void send(std::string_view route, std::string body, OnReply on_reply);

    int open_requests() const;

    /// Moves every request on, waiting a short while if nothing is ready.
    void poll();

    /// Sends a request and polls until its reply is there.
    ApiReply fetch(std::string_view route, std::string body = "");

private:
    struct Call;

    void start_due_calls();
    bool finish_calls();
    void finish(Call& call, int curl_result);

    ApiOptions options_;
    ApiUrl url_;
    std::shared_ptr<void> headers_;
    std::shared_ptr<void> multi_;
    std::list<Call> calls_;
};

}  // namespace halfbyte
