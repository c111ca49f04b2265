#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace halfbyte {

/// Commands are plain data, so that only one file includes CLI11.
struct Command {
    std::string name;
    std::string summary;
    std::string example;
    Flags flags;
    std::function<void()> run;  // after the flags are set; it throws to fail
    std::vector<Command> subcommands;

    /// It takes SGLang's launch lines, and is the command when the arguments begin with a flag.
    bool launches = false;
};

/// Ends the program with this status, once all that explains it has been printed.
struct ExitStatus : std::exception {
    explicit ExitStatus(int value) : status(value) {}

    int status;
};

/// As a shell reports a command that Ctrl-C ended.
inline constexpr int kInterruptedStatus = 130;

/// Throws Error if what was printed to stdout did not get there.
void flush_results();

/// Returns the exit status: 0, 1 if the command failed, 2 if the arguments were wrong, or
/// kInterruptedStatus.
int run_command_line(const Command& program, int argc, char** argv);

}  // namespace halfbyte
