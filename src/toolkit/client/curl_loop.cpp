#include "toolkit/client/curl_loop.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace halfbyte {

CurlLoop::CurlLoop() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_ = started == CURLE_OK ? curl_multi_init() : nullptr;
    epoll_ = multi_ == nullptr ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ < 0) {
        curl_multi_cleanup(multi_);
        fail("libcurl cannot start");
    }
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
}

CurlLoop::~CurlLoop() {
    curl_multi_cleanup(multi_);
    close(epoll_);
}

int CurlLoop::watch_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* loop,
                           void* /*mark*/) {
    const int epoll = static_cast<CurlLoop*>(loop)->epoll_;
    if (what == CURL_POLL_REMOVE) {
        epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
        return 0;
    }
    epoll_event event = {.data = {.fd = socket}};
    event.events |= (what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U;
    event.events |= (what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U;
    if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
        epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
    }
    return 0;
}

int CurlLoop::set_timer(CURLM* /*multi*/, long milliseconds, void* loop) {
    std::optional<Clock::time_point>& timer = static_cast<CurlLoop*>(loop)->timer_;
    timer.reset();
    if (milliseconds >= 0) {
        timer = Clock::now() + std::chrono::milliseconds(milliseconds);
    }
    return 0;
}

void CurlLoop::run_once(Clock::time_point deadline) {
    // `epoll_wait` itself can only wait for whole milliseconds.
    const std::chrono::nanoseconds left =
        std::min(deadline, timer_.value_or(deadline)) - Clock::now();
    if (left.count() > 0) {
        const timespec wait = {left.count() / 1'000'000'000, left.count() % 1'000'000'000};
        pollfd any = {.fd = epoll_, .events = POLLIN};
        ppoll(&any, 1, &wait, nullptr);
    }

    int running = 0;
    std::array<epoll_event, 64> events;
    const int count = epoll_wait(epoll_, events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
        const std::uint32_t ready = events[i].events;
        const int what = ((ready & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                         ((ready & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                         ((ready & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0);
        curl_multi_socket_action(multi_, events[i].data.fd, what, &running);
    }

    if (timer_ && *timer_ <= Clock::now()) {
        // libcurl does not announce a timer again that it thinks is still set.
        long milliseconds = -1;
        curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &running);
        curl_multi_timeout(multi_, &milliseconds);
        set_timer(multi_, milliseconds, this);
    }
}

}  // namespace halfbyte
