#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace halfbyte {

/// For tests of real models' configs, which skip where those are absent.
class PublishedConfigs : public testing::Test {
protected:
    void SetUp() override {
        if (!std::filesystem::is_directory(kFolder)) {
            GTEST_SKIP() << "the published configs are not part of the repository, and " << kFolder
                         << " is absent";
        }
    }

    static std::filesystem::path file(const std::string& model,
                                      const std::string& name = "config.json") {
        return std::filesystem::path(kFolder) / (model + "_" + name);
    }

private:
    static constexpr const char* kFolder = "../shared/data/configs";
};

}  // namespace halfbyte
