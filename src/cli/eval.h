#pragma once

#include "cli/parser/command.h"
#include "toolkit/eval/result_file.h"

namespace halfbyte {

Command eval_gsm8k_command();
Command eval_gpqa_command();
Command eval_recall_command();
Command eval_kl_command();
Command eval_compare_command();

/// The same flags, which now also note in `given` what the user set.
Flags recorded(Flags flags, eval::Settings& given);

/// Less the flags that change only speed and memory.
eval::Settings affecting_results(eval::Settings given);

}  // namespace halfbyte
