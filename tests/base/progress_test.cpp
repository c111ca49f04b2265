#include "base/progress.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "base/format_bytes.h"

namespace halfbyte {
namespace {

using namespace std::chrono_literals;

const Progress::Clock::time_point kStart;

std::string read_all(int descriptor) {
    std::string text;
    std::array<char, 256> buffer{};
    for (ssize_t size = 0; (size = ::read(descriptor, buffer.data(), buffer.size())) > 0;) {
        text.append(buffer.data(), size);
    }
    ::close(descriptor);
    return text;
}

/// What a job of 100 MB writes to `writer`, as read from `reader`.
std::string output_of(const std::function<void(Progress&)>& job, int reader, int writer) {
    std::FILE* out = ::fdopen(writer, "w");
    {
        Progress progress("Loading", 100'000'000, out, kStart);
        job(progress);
    }
    std::fclose(out);
    return read_all(reader);
}

std::string piped_output_of(const std::function<void(Progress&)>& job) {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe(ends.data()), 0);
    return output_of(job, ends[0], ends[1]);
}

TEST(Progress, AQuickJobShowsNothing) {
    EXPECT_EQ(piped_output_of([](Progress& job) { job.add(100'000'000, kStart + 1s); }), "");
}

TEST(Progress, WritesOccasionalLinesToAPipeAndLeavesSkippedWorkOutOfTheRate) {
    const std::string output = piped_output_of([](Progress& job) {
        job.skip(20'000'000);
        job.add(4'000'000, kStart + 4s);
        job.add(6'000'000, kStart + 10s);
        job.add(1'000'000, kStart + 11s);
        job.add(69'000'000, kStart + 12500ms);
    });
    EXPECT_EQ(output,
              "Loading: 30% of 100.0 MB, 1.0 MB/s, 1:10 left\n"
              "Loading: 100% of 100.0 MB, 6.4 MB/s\n");
}

TEST(Progress, ASlowJobIsNeitherSilentNorNoisyAndKeepsItsRate) {
    const std::string output = piped_output_of([](Progress& job) {
        for (int second = 1; second <= 70; ++second) {
            job.add(second == 40 ? 10'000'000 : 0, kStart + second * 1s);
        }
    });
    EXPECT_EQ(output,
              "Loading: 0% of 100.0 MB, 0 B/s, 0:05 so far\n"
              "Loading: 0% of 100.0 MB, 0 B/s, 0:35 so far\n"
              "Loading: 10% of 100.0 MB, 250.0 kB/s, 6:00 left\n"
              "Loading: 10% of 100.0 MB, 142.9 kB/s, 10:30 left\n");
}

TEST(Progress, CountsEveryThread) {
    const std::string output = piped_output_of([](Progress& job) {
        std::vector<std::jthread> threads(4);
        for (std::jthread& thread : threads) {
            thread = std::jthread([&] {
                for (int i = 0; i < 1000; ++i) {
                    job.add(10'000, kStart);
                }
            });
        }
        threads.clear();
        job.add(0, kStart + 10s);
    });
    EXPECT_EQ(output, "Loading: 40% of 100.0 MB, 4.0 MB/s, 0:15 left\n");
}

TEST(Progress, DrawsABarThatFitsTheTerminal) {
    const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || ::unlockpt(terminal) != 0) {
        GTEST_SKIP() << "this system gives no pseudo-terminal";
    }
    const winsize size{.ws_row = 24, .ws_col = 61};
    ::ioctl(terminal, TIOCSWINSZ, &size);
    const std::string output =
        output_of([](Progress& job) { job.add(50'000'000, kStart + 1s); }, terminal,
                  ::open(::ptsname(terminal), O_WRONLY | O_NOCTTY));
    EXPECT_EQ(output, "\rLoading [######------] 50% of 100.0 MB, 50.0 MB/s, 0:01 left\x1B[K\r\n");
}

TEST(Progress, FormatsSizes) {
    EXPECT_EQ(format_bytes(999), "999 B");
    EXPECT_EQ(format_bytes(999'960), "1.0 MB");
    EXPECT_EQ(format_bytes(1'510'000'000'000), "1.5 TB");
}

}  // namespace
}  // namespace halfbyte
