#include "cli/command.h"

#include <algorithm>
#include <cstdio>

#include "base/suggest.h"
#include "base/terminal.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/interrupt.h"
#include "cli/launch_line.h"

namespace halfbyte {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongArguments = 2;

const Command* find_subcommand(const Command& command, const std::string& name) {
    const auto found = std::ranges::find(command.subcommands, name, &Command::name);
    return found == command.subcommands.end() ? nullptr : &*found;
}

[[noreturn]] void refuse_subcommand(const Command& command, const std::string& word) {
    std::vector<std::string> known = {"--help", "--version"};
    for (const Command& subcommand : command.subcommands) {
        known.push_back(subcommand.name);
        if (find_subcommand(subcommand, word) != nullptr) {
            fail("'{0}' is not a command; did you mean {1} {0}?", word, subcommand.name);
        }
    }
    const std::string name = word.substr(0, word.find('='));
    fail("'{}' is not a command{}", name, did_you_mean(name, known));
}

/// Returns the exit status.
int run_command(const Command& command, const std::string& program_name) {
    try {
        command.run();
        flush_results();
        return 0;
    } catch (const ExitStatus& finding) {
        return finding.status;
    } catch (const std::exception& error) {
        std::fflush(stdout);
        const bool interrupted = Interrupt::last_arrived();
        fmt::print(stderr, "{}: {}{}\n", program_name, interrupted ? "" : "error: ", error.what());
        return interrupted ? kInterruptedStatus : kFailed;
    }
}

}  // namespace

Invocation::Invocation(const Command& program, std::vector<std::string> arguments)
    : command(&program), path(program.name), words(std::move(arguments)) {
    const auto enter = [this](const Command& subcommand) {
        command = &subcommand;
        path += " " + subcommand.name;
    };

    for (; !words.empty() && !command->subcommands.empty(); words.erase(words.begin())) {
        if (const Command* subcommand = find_subcommand(*command, words.front())) {
            enter(*subcommand);
        } else if (is_among(words.front(), {"help", "--help", "-h"})) {
            wants_help = true;
        } else {
            break;
        }
    }

    // A launch line has at least a model's flag and its value.
    const auto launcher = std::ranges::find(command->subcommands, true, &Command::launches);
    if (launcher != command->subcommands.end() && !words.empty() &&
        words.front().starts_with("--") &&
        (words.size() > 1 || words.front().find('=') != std::string::npos)) {
        enter(*launcher);
    }
    wants_help |= std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0;
}

void Invocation::parse() const {
    if (!command->subcommands.empty() && !words.empty()) {
        refuse_subcommand(*command, words.front());
    }
    set_flags(command->flags,
              command->launches ? expand_launch_line(command->flags, words) : words);
}

void flush_results() {
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        fail("cannot write to standard output");
    }
}

int run_command_line(const Command& program, int argc, char** argv) {
    const Invocation invocation(program, {argv + 1, argv + argc});
    const Command& command = *invocation.command;
    const auto print_help = [&](std::FILE* out) {
        fmt::print(out, "{}", help_text(command, invocation.path, terminal_columns(out)));
    };

    if (invocation.wants_help) {
        print_help(stdout);
        return 0;
    }
    if (invocation.words == std::vector<std::string>{"--version"}) {
        fmt::print("{} {}\n", program.name, HALFBYTE_VERSION);
        return 0;
    }
    try {
        invocation.parse();
    } catch (const Error& error) {
        fmt::print(stderr, "{}: error: {}\nFor an example and more, run: {} --help\n", program.name,
                   error.what(), invocation.path);
        return kWrongArguments;
    }
    if (!command.run) {
        print_help(stderr);
        return kWrongArguments;
    }
    return run_command(command, program.name);
}

}  // namespace halfbyte
