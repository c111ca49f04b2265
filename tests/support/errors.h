#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/error.h"

namespace halfbyte {

/// For `EXPECT_TRUE`: `text` holds every one of `parts`.
inline testing::AssertionResult mentions(std::string_view text,
                                         std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) {
        if (text.find(part) == std::string_view::npos) {
            return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
        }
    }
    return testing::AssertionSuccess();
}

/// The message of the `Error` that `action` throws.
template <class Action>
std::string error_of(const Action& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "no error was thrown";
}

/// For `EXPECT_TRUE`: `action` throws an `Error` whose message holds every one of `parts`.
template <class Action>
testing::AssertionResult fails_with(const Action& action,
                                    std::initializer_list<std::string_view> parts) {
    return mentions(error_of(action), parts);
}

}  // namespace halfbyte
