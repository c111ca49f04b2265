#include "base/log.h"

#include <poll.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <optional>

#include "base/log_guard.h"
#include "base/progress.h"
#include "base/terminal.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLongestGuardedLine = 3500;
constexpr std::size_t kBytesOfLikeness = 32;  // lines that share so many first bytes are repeats

struct GuardSlot {
    std::mutex mutex;
    std::optional<LogGuard> guard;
};

/// Never destroyed, since a thread may still log while the process exits.
GuardSlot& guard_slot() {
    static auto* const slot = new GuardSlot;
    return *slot;
}

spdlog::logger& logger() {
    static const auto instance = [] {
        auto created =
            spdlog::stderr_color_mt("halfbyte", takes_color(stderr) ? spdlog::color_mode::always
                                                                    : spdlog::color_mode::never);
        created->set_pattern("%Y-%m-%d %H:%M:%S %^%l%$ %v");
        return created;
    }();
    return *instance;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
    constexpr std::array kLevels = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    return kLevels.at(static_cast<std::size_t>(level));
}

}  // namespace

void set_log_level(LogLevel level) {
    logger().set_level(to_spdlog(level));
}

void log_line(LogLevel level, std::string_view line) {
    if (!logger().should_log(to_spdlog(level))) {
        return;
    }
    Progress::hide_all();

    auto& [mutex, guard] = guard_slot();
    const std::lock_guard lock(mutex);
    const std::string text =
        guard ? guard->admit(line, level == LogLevel::info, is_writable_now(STDERR_FILENO),
                             std::chrono::steady_clock::now())
              : std::string(line);
    if (!guard || !text.empty()) {
        logger().log(to_spdlog(level), spdlog::string_view_t(text.data(), text.size()));
    }
}

bool is_writable_now(int descriptor) {
    pollfd wanted = {.fd = descriptor, .events = POLLOUT};
    return poll(&wanted, 1, 0) == 1 && wanted.revents == POLLOUT;
}

void guard_log() {
    const std::lock_guard lock(guard_slot().mutex);
    guard_slot().guard.emplace();
}

std::string LogGuard::admit(std::string_view line, bool may_repeat, bool is_writable, Time now) {
    if (now >= minute_ends_) {
        repeats_.clear();
        minute_ends_ = now + std::chrono::minutes(1);
    }
    if (!is_writable || (!may_repeat && ++repeats_[std::string(line.substr(0, kBytesOfLikeness))] >
                                            kRepeatsAMinute)) {
        ++dropped_;
        return "";
    }
    std::string text(line.substr(0, kLongestGuardedLine));
    if (dropped_ > 0) {
        text += fmt::format(" (earlier lines left out: {})", std::exchange(dropped_, 0));
    }
    return text;
}

}  // namespace halfbyte
