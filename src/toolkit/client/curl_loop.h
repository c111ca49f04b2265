#pragma once

#include <curl/curl.h>

#include <chrono>
#include <optional>

namespace halfbyte {

/// Drives libcurl's transfers from epoll. Its own `curl_multi_perform` visits every transfer for
/// every event, which with a thousand streams would delay the chunks that are being timed.
class CurlLoop {
public:
    using Clock = std::chrono::steady_clock;

    CurlLoop();
    CurlLoop(const CurlLoop&) = delete;
    CurlLoop& operator=(const CurlLoop&) = delete;
    ~CurlLoop();

    CURLM* multi() const { return multi_; }

    /// Moves on the transfers that are ready. If none is, it waits for one, until `deadline`.
    void run_once(Clock::time_point deadline);

private:
    static int watch_socket(CURL* easy, curl_socket_t socket, int what, void* loop, void* mark);
    static int set_timer(CURLM* multi, long milliseconds, void* loop);

    CURLM* multi_ = nullptr;
    int epoll_ = -1;
    std::optional<Clock::time_point> timer_;
};

}  // namespace halfbyte
