#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace halfbyte {

/// Bad input. The message names the cause and is fit to show to the user.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void abort_on_bug(std::string_view expectation, const std::source_location& where);

/// Stops the process if an invariant is broken. Never for bad input.
inline void ensure(bool holds, std::string_view expectation,
                   const std::source_location& where = std::source_location::current()) {
    if (!holds) [[unlikely]] {
        abort_on_bug(expectation, where);
    }
}

}  // namespace halfbyte
