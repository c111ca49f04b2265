#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/step_plan.h"

namespace halfbyte {

// Steps as they travel between ranks, which all run the same build. A message is never empty.

/// What the leader wants of a worker, in this order. Each part may be left out.
struct WorkerCommand {
    std::vector<StepPlan> plans;  // to start: one for each attention group
    LateMasks masks;
    bool finish = false;
};

std::string encode_command(const WorkerCommand& command);
WorkerCommand decode_command(std::string_view message);

std::string encode_output(const StepOutput& output);
StepOutput decode_output(std::string_view message);

}  // namespace halfbyte
