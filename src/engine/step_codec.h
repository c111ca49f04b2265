#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schedule/plan.h"

namespace halfbyte {

// Steps as they travel between ranks, which all run the same build. A message is never empty.

std::string encode_plans(const std::vector<Plan>& plans);
std::vector<Plan> decode_plans(std::string_view message);

std::string encode_outcome(const Outcome& outcome);
Outcome decode_outcome(std::string_view message);

}  // namespace halfbyte
