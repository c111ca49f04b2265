#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "base/live_progress.h"
#include "base/terminal.h"

namespace halfbyte {
namespace {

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
    switch (level) {
        case LogLevel::info:
            return spdlog::level::info;
        case LogLevel::warning:
            return spdlog::level::warn;
        case LogLevel::error:
            break;
    }
    return spdlog::level::err;
}

}  // namespace

void set_log_level(LogLevel level) {
    logger().set_level(to_spdlog(level));
}

void log_line(LogLevel level, std::string_view line) {
    if (logger().should_log(to_spdlog(level))) {
        hide_live_progress();
        logger().log(to_spdlog(level), spdlog::string_view_t(line.data(), line.size()));
    }
}

}  // namespace halfbyte
