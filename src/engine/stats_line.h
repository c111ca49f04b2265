#pragma once

#include <string>

#include "engine/executor.h"
#include "engine/throughput.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

/// What a busy engine logs every few seconds. `drafts` counts those since the last line.
std::string stats_line(const Throughput::Rates& rates, const SchedulerStats& load,
                       const DraftCounts& drafts, const Capacity& capacity);

}  // namespace halfbyte
