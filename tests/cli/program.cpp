#include "cli/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/files.h"
#include "support/client.h"

namespace halfbyte {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    return pointers;
}

}  // namespace

Program::Program(std::vector<std::string> arguments, const std::string& input,
                 const std::vector<std::string>& launcher) {
    arguments.insert(arguments.begin(), HALFBYTE_PROGRAM);
    arguments.insert(arguments.begin(), launcher.begin(), launcher.end());
    std::vector<std::string> environment = {"HF_HUB_OFFLINE=1", "PATH=/usr/bin:/bin",
                                            "HOME=" + folder_.path().string()};

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, folder_.write("in", input).c_str(), O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, folder_.write("out", "").c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, 2, folder_.write("err", "").c_str(), O_WRONLY, 0);
    const int failure =
        posix_spawn(&process_, arguments[0].c_str(), &files, nullptr,
                    null_terminated(arguments).data(), null_terminated(environment).data());
    posix_spawn_file_actions_destroy(&files);
    ensure(failure == 0, "the program starts");
}

Program::~Program() {
    if (process_ != 0) {
        signal(SIGKILL);
        waitpid(process_, nullptr, 0);
    }
}

std::string Program::out() const {
    return read_text_file(folder_ / "out");
}

std::string Program::err() const {
    return read_text_file(folder_ / "err");
}

void Program::signal(int number) const {
    kill(process_, number);
}

Ending Program::wait() {
    int status = 0;
    waitpid(std::exchange(process_, 0), &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out(), err()};
}

int port_of(const Program& server) {
    const std::string sign = "Ready on http://127.0.0.1:";
    if (!eventually([&] { return server.out().find("}'\n") != std::string::npos; })) {
        fail("the server did not start");
    }
    const std::string out = server.out();
    return std::stoi(out.substr(out.find(sign) + sign.size()));
}

}  // namespace halfbyte
