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

/// For `EXPECT_TRUE`: `action` throws an `Error` whose message holds every one of `parts`.
template <class Action>
testing::AssertionResult fails_with(const Action& action,
                                    std::initializer_list<std::string_view> parts) {
    try {
        action();
    } catch (const Error& error) {
        return mentions(error.what(), parts);
    }
    return testing::AssertionFailure() << "no error was thrown";
}

}  // namespace halfbyte
