#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "cli/flags.h"

namespace halfbyte {

/// Commands are plain data, so that only one file compiles the argument parser.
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

/// Thrown by a command that has done its work and gives its finding as the exit status.
struct ExitStatus : std::exception {
    explicit ExitStatus(int value) : status(value) {}

    int status;
};

/// Returns the exit status: 0, 1 if the command failed, or 2 if the arguments were wrong.
int run_command_line(const Command& program, int argc, char** argv);

}  // namespace halfbyte
