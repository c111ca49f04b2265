#pragma once

#include "cli/flags.h"
#include "runtime/loading/speculation_options.h"

namespace halfbyte {

Flags speculation_flags(SpeculationOptions& options);

}  // namespace halfbyte
