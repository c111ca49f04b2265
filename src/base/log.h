#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace halfbyte {

enum class LogLevel { info, warning, error };

/// Lines below `level` are dropped. The default is `info`.
void set_log_level(LogLevel level);

/// Writes one line to stderr. Never pass it prompt text or a secret.
void log_line(LogLevel level, std::string_view line);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
    log_line(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
    log_line(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
    log_line(LogLevel::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace halfbyte
