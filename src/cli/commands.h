#pragma once

#include "cli/parser/command.h"

namespace halfbyte {

/// The program, with all of those below.
Command halfbyte_command();

Command serve_command();
Command generate_command();
Command chat_command();
Command inspect_command();
Command synth_command();
Command quantize_command();
Command eval_command();
Command profile_command();
Command tune_command();
Command selftest_command();
Command bench_command();
Command cost_command();
Command report_command();
Command plan_command();
Command kit_command();

}  // namespace halfbyte
