#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "toolkit/client/api_url.h"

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

class CurlLoop;

/// Many HTTP requests at once, all on the caller's thread. It follows no redirect, so the key goes
/// only where the user sent it.
class ApiClient {
public:
    using Clock = std::chrono::steady_clock;
    using OnReply = std::function<void(ApiReply)>;
    using OnData = std::function<void(std::string_view)>;

    explicit ApiClient(ApiOptions options);
    ApiClient(const ApiClient&) = delete;
    ApiClient& operator=(const ApiClient&) = delete;
    ~ApiClient();

    const ApiUrl& url() const { return url_; }

    /// Starts a POST of JSON, or a GET if the body is empty. `poll` calls `on_reply`. With
    /// `on_data`, which must neither throw nor call this client, the body of a 200 goes there as it
    /// comes, and the request is never tried again.
    void send(std::string_view route, std::string body, OnReply on_reply, OnData on_data = {});

    int open_requests() const;

    /// Moves every request on, waiting a short while if nothing is ready, but not past `deadline`.
    void poll(Clock::time_point deadline = Clock::time_point::max());

    /// Sends a request and polls until its reply is there.
    ApiReply fetch(std::string_view route, std::string body = "");

    /// Some servers repeat the key in an error. In a reply that is not a 200, it is hidden already.
    std::string hide_key(const std::string& text) const;

private:
    struct Call;

    static std::size_t receive(char* data, std::size_t one, std::size_t size, void* call);

    void finish(Call& call, int curl_result);

    ApiOptions options_;
    ApiUrl url_;
    std::shared_ptr<void> headers_;
    std::unique_ptr<CurlLoop> loop_;
    std::list<Call> calls_;
    std::multimap<Clock::time_point, Call*> waiting_;  // to be tried again
};

}  // namespace halfbyte
