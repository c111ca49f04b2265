#pragma once

#include <memory>
#include <vector>

#include "distributed/control_plane.h"
#include "engine/executor.h"
#include "engine/runner/model_runner.h"

namespace halfbyte {

// The leader alone schedules, and sends the ranks of one copy of the model each
// step: schedulers that mirror one another can diverge, and then the ranks hang.

/// The leader's side: an executor for each attention group of the copy that starts at `first_rank`.
/// They share their steps, since the feed-forward takes all the ranks. Those are sized and tuned
/// as `like` is.
std::vector<std::unique_ptr<Executor>> make_parallel_executors(ControlPlane& control_plane,
                                                               const Layout& layout, int first_rank,
                                                               const ModelRunner& like);

/// A rank's side: runs the steps that arrive, until it is dismissed.
void follow_leader(ControlPlane& control_plane, int rank, const Shard& shard, ModelRunner& runner,
                   std::chrono::milliseconds longest_wait);

void dismiss_ranks(ControlPlane& control_plane);

}  // namespace halfbyte
