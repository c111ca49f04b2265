#pragma once

#include "cli/flags.h"
#include "model/layout.h"

namespace halfbyte {

/// SGLang's flags, as they were given.
struct LayoutOptions {
    Layout layout;
    bool experts_on_all_ranks = false;
    int nodes = 1;
    double rank_timeout = 5;

    Layout chosen() const;
};

/// Those that change the shapes which a rank runs.
Flags layout_flags(LayoutOptions& options);

/// Those, and the ones for starting and watching the ranks.
Flags rank_flags(LayoutOptions& options);

/// Fails with the equivalent `mpirun` line if several nodes are asked for without a launcher.
void check_launcher(const LayoutOptions& options);

}  // namespace halfbyte
