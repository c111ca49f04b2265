// A missing wait or barrier may show on a chip only once in a million launches. So each of those in
// the heavy kernels is left out in turn, and some op case must then fail in the emulator.

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <map>
#include <set>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/emulator/lanes.h"
#include "device/gpu/self_check.h"

namespace halfbyte::gpu {
namespace {

struct SourceLine {
    std::uint_least32_t number = 0;
    std::string_view file;

    auto operator<=>(const SourceLine&) const = default;
};

SourceLine line_of(const emulator::Site& site) {
    return {site.line(), site.file_name()};
}

// These have no main loop, and some of their barriers matter only where no op case goes: with more
// rows in a sequence than a wave has lanes, or with several ranks.
constexpr std::array kFilesPassedOver = {"indexer/tasks.h", "sampling/top.h"};

/// The heavy kernels are those in the folders under kernels/. To try others, set HALFBYTE_SITES to
/// a part of their path.
bool is_wanted(const SourceLine& line) {
    if (const char* part = std::getenv("HALFBYTE_SITES")) {
        return line.file.find(part) != std::string_view::npos;
    }
    return std::filesystem::path(line.file).parent_path().parent_path().filename() == "kernels" &&
           std::ranges::none_of(kFilesPassedOver,
                                [&](const char* file) { return line.file.ends_with(file); });
}

// A filter is a plain function, so these are what it writes and reads.
std::set<SourceLine> reached_lines;
SourceLine left_out_line;

bool note_site(const emulator::Site& site) {
    static emulator::Site last;  // a wave's lanes come one after another
    if (site.line() != last.line() || site.file_name() != last.file_name() ||
        reached_lines.empty()) {
        reached_lines.insert(line_of(site));
        last = site;
    }
    return false;
}

bool is_left_out(const emulator::Site& site) {
    return site.line() == left_out_line.number && line_of(site) == left_out_line;
}

struct Trial {
    Chip chip{};
    ActivationFormat activations{};
    OpCase op_case;
    double seconds = 0;
    std::set<SourceLine> lines;

    std::optional<std::string> failure(emulator::SiteFilter filter) const {
        GpuBackend backend(make_emulated_driver(chip), activations);
        SelfCheck check(backend);
        emulator::leaves_out = filter;
        auto failure = check.check(op_case).failure;
        emulator::leaves_out = nullptr;
        return failure;
    }

    void discover_lines() {
        const std::clock_t start = std::clock();
        EXPECT_EQ(failure(note_site).value_or(""), "");
        seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
        lines = std::exchange(reached_lines, {});
    }

    /// In a process of its own, since a kernel that reads garbage may crash or never end.
    bool fails_without(const SourceLine& line) const {
        const pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_DUMPABLE, 0);
            close(STDERR_FILENO);
            alarm(10 + static_cast<unsigned>(100 * seconds));
            left_out_line = line;
            _exit(failure(is_left_out) ? 1 : 0);
        }
        int status = 0;
        return child > 0 && waitpid(child, &status, 0) == child && status != 0;
    }
};

/// The cheapest come first. Only MXFP4 weights care for the choice of activations.
std::vector<Trial> trials_on(Chip chip) {
    std::vector<Trial> trials;
    for (const OpCase& op_case : op_cases()) {
        if (op_case.large) {
            continue;
        }
        trials.push_back({chip, ActivationFormat::wide, op_case});
        if (has_fp4_instruction(chip) && op_case.name.find("MXFP4") != std::string::npos) {
            trials.push_back({chip, ActivationFormat::fp4, op_case});
            trials.push_back({chip, ActivationFormat::bf16, op_case});
        }
    }
    std::ranges::for_each(trials, &Trial::discover_lines);
    std::ranges::sort(trials, {}, &Trial::seconds);
    return trials;
}

class GpuWaits : public testing::TestWithParam<Chip> {};

TEST_P(GpuWaits, AreEachMissedBySomeOpCase) {
    const std::vector<Trial> trials = trials_on(GetParam());
    ASSERT_FALSE(HasFailure());
    ASSERT_FALSE(trials.front().fails_without({})) << "it fails with nothing left out";

    std::map<SourceLine, bool> is_missed;
    for (const Trial& trial : trials) {
        for (const SourceLine& line : trial.lines) {
            if (is_wanted(line) && !is_missed[line]) {
                is_missed[line] = trial.fails_without(line);
            }
        }
    }

    for (const auto& [line, missed] : is_missed) {
        EXPECT_TRUE(missed) << "no op case fails without " << line.file << ":" << line.number;
    }
    EXPECT_GE(is_missed.size(), std::getenv("HALFBYTE_SITES") == nullptr ? 10 : 1);
    fmt::print("{} waits and barriers were left out in turn.\n", is_missed.size());
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuWaits, testing::ValuesIn(kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte::gpu
