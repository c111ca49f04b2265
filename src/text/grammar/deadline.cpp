#include "text/grammar/deadline.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/requester.h"

namespace halfbyte::grammar {

std::chrono::nanoseconds thread_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Deadline::Deadline(std::string_view work, std::chrono::milliseconds limit, std::stop_token left)
    : work_(work), limit_(limit), left_(std::move(left)) {}

void Deadline::check() {
    unchecked_ = 0;
    if (left_.stop_requested()) {
        throw Abandoned();
    }
    if (has_passed()) {
        throw OutOfTime(fmt::format("{} takes more than the limit of {} ms (--grammar-timeout)",
                                    work_, limit_.count()));
    }
}

Deadline Deadline::part(std::chrono::milliseconds most) const {
    const std::chrono::nanoseconds time = thread_time();
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(limit_ - (time - start_.value_or(time)));
    return {work_, std::min(most, left), left_};
}

bool Deadline::has_passed() {
    const auto now = std::chrono::steady_clock::now();
    if (now < earliest_end_) {
        return false;
    }
    const std::chrono::nanoseconds time = thread_time();
    start_ = start_.value_or(time);
    earliest_end_ = now + limit_ - (time - *start_);
    return earliest_end_ <= now;
}

}  // namespace halfbyte::grammar
