#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "base/files.h"
#include "cli/program.h"
#include "support/client.h"

namespace halfbyte {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

const std::string kWide = "tests/fixtures/models/glm-wide";

Words words_of(const std::string& line) {
    std::istringstream stream(line);
    return {std::istream_iterator<std::string>(stream), {}};
}

Words mpirun(int processes) {
    return words_of(
        fmt::format("{} --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader "
                    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n {}",
                    MPIRUN, processes));
}

Words serving(const std::string& flags, const std::string& model = kWide) {
    return words_of(
        fmt::format("serve --model-path {} --port 0 --max-running-requests 4 {}", model, flags));
}

class RankedServer {
public:
    explicit RankedServer(const std::string& flags, const Words& launcher = {})
        : program(serving(flags), "", launcher) {
        if (!eventually([&] { return program.out().find("Try:") != std::string::npos; })) {
            fail("the server did not start");
        }
        const std::string out = program.out();
        port = std::stoi(out.substr(out.find("127.0.0.1:") + 10));
    }

    /// Text and log-probabilities of two prompts, without the ids that differ between calls.
    std::string answer() const {
        const std::string body =
            Client(port)
                .post("/v1/completions", R"({"prompt": ["One", "A longer prompt, of many tokens"],
                                             "max_tokens": 12, "logprobs": 2, "seed": 1})")
                .body;
        return body.substr(body.find("\"choices\""));
    }

    pid_t process_of(int rank) const {
        const std::string wanted = fmt::format("OMPI_COMM_WORLD_RANK={}", rank) + '\0';
        for (const std::string& child :
             words_of(read_file(fmt::format("/proc/{0}/task/{0}/children", program.id())))) {
            if (read_file("/proc/" + child + "/environ").find(wanted) != std::string::npos) {
                return std::stoi(child);
            }
        }
        fail("the launcher has no rank {}", rank);
    }

    Program program;
    int port = 0;
};

TEST(Launcher, GivesTheSameBitsAsThreads) {
    const std::string flags =
        "--tp 4 --dp 2 --enable-dp-attention --enable-moe-ep --speculative-num-steps 3";
    RankedServer threads(flags);
    RankedServer processes(flags, mpirun(4));

    EXPECT_EQ(processes.answer(), threads.answer());
    EXPECT_THAT(Client(processes.port)
                    .post("/v1/completions", R"({"prompt": ["A", "B"], "regex": "[x-z]{7}!"})")
                    .body,
                testing::ContainsRegex(R"("text":"[x-z]{7}!".*"text":"[x-z]{7}!")"));
    EXPECT_THAT(Client(processes.port).get("/metrics").body,
                testing::ContainsRegex(
                    R"(expert_tokens_total.*layer="1",expert="[67]",ep_rank="3". [1-9])"));

    threads.program.signal(SIGTERM);
    kill(processes.process_of(0), SIGTERM);
    EXPECT_EQ(threads.program.wait().status, 0);
    EXPECT_EQ(processes.program.wait().status, 0);
}

TEST(Launcher, RunsReplicasAndOtherCommands) {
    const Words generate =
        words_of("generate --prompt Hello --temperature 0 --max-tokens 9 --dp 2 --model " + kWide);
    const Ending ending = Program(generate, "", mpirun(2)).wait();
    EXPECT_EQ(ending.status, 0) << ending.err;
    EXPECT_EQ(ending.out, run(generate).out);
}

class LostRank : public testing::TestWithParam<int> {};

TEST_P(LostRank, EndsStreamsWithAnErrorAndFailsHealth) {
    // A killed rank must be noticed before the launcher kills the rest, whatever the timeout.
    RankedServer server(
        GetParam() == SIGKILL ? "--tp 2 --rank-timeout 60" : "--tp 2 --rank-timeout 2", mpirun(2));
    Client probe(server.port);
    EXPECT_EQ(probe.get("/health").status, 200);

    Client client(server.port);
    client.send_post("/v1/completions",
                     R"({"prompt": "Hi", "max_tokens": 4000, "ignore_eos": true, "stream": true})");
    client.read_head();
    client.read_chunk();
    kill(server.process_of(1), GetParam());

    std::string last;
    for (std::string chunk; !(chunk = client.read_chunk()).empty();) {
        last = chunk;
    }
    EXPECT_THAT(last, HasSubstr(R"({"error":)"));
    EXPECT_THAT(last, HasSubstr("rank 1 is lost"));
    if (GetParam() == SIGSTOP) {
        EXPECT_EQ(probe.get("/health").status, 503);
    }
    EXPECT_NE(server.program.wait().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Launcher, LostRank, testing::Values(SIGKILL, SIGSTOP));

TEST(Launcher, RanksThatDifferRefuseToStart) {
    const auto refusal = [](const Words& second) {
        Words launcher = mpirun(1);
        launcher.emplace_back(HALFBYTE_PROGRAM);
        std::ranges::copy(serving("--tp 2"), std::back_inserter(launcher));
        launcher.insert(launcher.end(), {":", "-n", "1"});
        const Ending ending = Program(second, "", launcher).wait();
        EXPECT_NE(ending.status, 0);
        return ending.err;
    };
    EXPECT_THAT(refusal(serving("--tp 2 --kv-cache-dtype fp8_e4m3")),
                HasSubstr("the ranks differ in their --kv-cache-dtype"));

    // Only values differ, as between two fine-tunes.
    const TempFolder other;
    std::filesystem::copy(kWide, other.path());
    std::fstream weights(other / "model.safetensors");
    weights.seekp(-20'000, std::ios::end) << std::string(20'000, 1) << std::flush;
    EXPECT_THAT(refusal(serving("--tp 2", other.path())),
                HasSubstr("the ranks differ in their checkpoint"));
}

TEST(Launcher, IsAskedForWhenThereAreSeveralNodes) {
    const Ending ending = run(
        words_of("serve --model M --tp 16 --nnodes 2 --node-rank=0 --dist-init-addr a:1 --port 9"));
    EXPECT_EQ(ending.status, 1);
    EXPECT_THAT(ending.err,
                HasSubstr("mpirun -n 16 --host HOST1:8,HOST2:8 --bind-to none " HALFBYTE_PROGRAM
                          " serve --model M --tp 16 --port 9\n"));
}

}  // namespace
}  // namespace halfbyte
