#include "base/output_file.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "base/result_file.h"
#include "support/errors.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

TEST(OutputFile, AFullDiskLeavesTheOldFileAndNoDraft) {
    const TempFolder folder;
    const fs::path file = folder.write("a", "old");
    const auto write = [&] {
        const FileSizeLimit limit(10);
        write_output_file(file, std::string(11, 'x'));
    };
    EXPECT_TRUE(fails_with(write, {file.string(), "cannot be written"}));
    EXPECT_EQ(read_file(file), "old");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(OutputFile, ALinkStaysALinkAndAPrivateFileStaysPrivate) {
    const TempFolder folder;
    const fs::path file = folder.write("a", "old");
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink("a", folder / "latest");
    write_output_file(folder / "latest", "new");

    EXPECT_EQ(read_file(file), "new");
    EXPECT_TRUE(fs::is_symlink(folder / "latest"));
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(ResultFile, ReplacesOnlyItsOwnKindAndVersion) {
    const TempFolder folder;
    const auto refusal = [&](std::string_view text) {
        return error_of([&] { check_result_path(folder.write("a", text), kEvalFormat, "kl"); });
    };
    for (const char* text : {"", R"({"format": "halfbyte-eval", "version": 1, "task": "kl"})"}) {
        EXPECT_TRUE(mentions(refusal(text), {"no error"}));
    }
    for (const char* text : {"Notes", "[1]", R"({"format": "halfbyte-plan", "version": 1})",
                             R"({"format": "halfbyte-eval", "version": 1, "task": "gpqa"})"}) {
        EXPECT_TRUE(mentions(refusal(text), {"is not a result"}));
    }
    EXPECT_TRUE(mentions(refusal(R"({"format": "halfbyte-eval", "version": 2, "task": "kl"})"),
                         {"a: has version 2", "only version 1"}));
}

}  // namespace
}  // namespace halfbyte
