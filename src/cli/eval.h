#pragma once

#include "cli/command.h"
#include "eval/result_file.h"

namespace halfbyte {

Command eval_kl_command();

Flag output_file_flag(std::string& path);

/// The same flags, which now also note in `given` what the user set.
Flags recorded(Flags flags, Settings& given);

/// Less the flags that change only speed and memory.
Settings affecting_results(Settings given);

}  // namespace halfbyte
