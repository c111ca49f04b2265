#include "cli/parser/command.h"

#include <cstdio>

#include "cli/common/interrupt.h"
#include "cli/parser/arguments.h"

namespace halfbyte {

void flush_results() {
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        fail("cannot write to standard output");
    }
}

int run_command_line(const Command& program, int argc, char** argv) {
    try {
        parse_arguments(program, {argv + 1, argv + argc}).run();
        flush_results();
        return 0;
    } catch (const ExitStatus& ending) {
        return ending.status;
    } catch (const std::exception& error) {
        std::fflush(stdout);
        const bool interrupted = Interrupt::arrived();
        fmt::print(stderr, "{}: {}{}\n", program.name, interrupted ? "" : "error: ", error.what());
        return interrupted ? kInterruptedStatus : 1;
    }
}

}  // namespace halfbyte
