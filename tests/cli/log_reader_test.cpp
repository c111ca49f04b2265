// The server outlives whoever reads its output.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <utility>

#include "cli/program.h"
#include "support/client.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

/// A server whose log is a pipe.
class PipedLog : public testing::Test {
protected:
    PipedLog() {
        mkfifo(path.c_str(), 0600);
        reader = open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
        server.emplace(std::vector<std::string>{"serve", "--model", "models/tiny-glm", "--port",
                                                "0", "--threads", "1"},
                       "", std::vector<std::string>{"/bin/sh", "-c", R"(exec "$@" 2>"$0")", path});
        port = port_of(*server);
    }

    ~PipedLog() override { close(reader); }

    void expect_it_to_serve_and_stop() {
        // A tool that is skipped gets a line in the log.
        const char* body = R"({"input": "hi", "max_output_tokens": 1, "tool_choice": "none",
                               "tools": [{"type": "web_search"}]})";
        ASSERT_EQ(Client(port).post("/v1/responses", body).status, 200);
        server->signal(SIGTERM);
        EXPECT_EQ(server->wait().status, 0);
    }

    TempFolder folder;
    std::string path = folder / "log";
    int reader = -1;
    std::optional<Program> server;
    int port = 0;
};

TEST_F(PipedLog, TellsTheBudgetAndMayThenLoseItsReader) {
    std::array<char, 1 << 16> log{};
    ASSERT_GT(read(reader, log.data(), log.size() - 1), 0);
    EXPECT_TRUE(mentions(log.data(), {"of memory (--max-buffered-bytes)"}));

    close(std::exchange(reader, -1));
    expect_it_to_serve_and_stop();
}

TEST_F(PipedLog, MayFillUp) {
    while (write(reader, "x", 1) == 1) {
    }
    expect_it_to_serve_and_stop();
}

}  // namespace
}  // namespace halfbyte
