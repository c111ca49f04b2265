#pragma once

#include "cli/flags.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {

/// Those that change the shapes which a rank runs.
Flags layout_flags(LayoutOptions& options);

/// Those, and the ones for starting and watching the ranks.
Flags rank_flags(LayoutOptions& options);

}  // namespace halfbyte
