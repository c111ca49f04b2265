#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/files.h"
#include "base/strings.h"

namespace halfbyte {

inline const std::filesystem::path kSavedFiles = "tests/fixtures/saved";

/// For `EXPECT_TRUE`, of a file that was read and written again: it may have gained lines, but has
/// lost none.
inline testing::AssertionResult keeps_every_line(const std::filesystem::path& saved,
                                                 const std::filesystem::path& rewritten) {
    const std::string text = read_file(rewritten);
    std::size_t at = 0;
    for (std::string line : split_list(read_file(saved), '\n')) {
        line.erase(line.find_last_not_of(',') + 1);
        if (at = text.find(line, at); at == std::string::npos) {
            return testing::AssertionFailure() << saved << " has lost the line " << line;
        }
    }
    return testing::AssertionSuccess();
}

}  // namespace halfbyte
