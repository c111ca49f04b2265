#pragma once

#include <memory>
#include <vector>

#include "distributed/control_plane.h"
#include "engine/executor.h"
#include "model/layout.h"

namespace halfbyte {

/// An executor for each attention group of the copy of the model that starts at `first_rank`. They
/// share their steps, since the feed-forward takes all the ranks. Those are sized and tuned as
/// `like` is.
///
/// The leader alone schedules, and sends its workers each step: schedulers that mirror one another
/// can diverge, and then the ranks hang.
std::vector<std::unique_ptr<Executor>> make_parallel_executors(ControlPlane& control_plane,
                                                               const Layout& layout, int first_rank,
                                                               const Executor& like);

}  // namespace halfbyte
