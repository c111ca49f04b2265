#pragma once

#include <memory>

#include "groups/alarm.h"
#include "groups/wire.h"
#include "ops/group.h"

namespace halfbyte {

/// For ranks that are processes, with tensors in ordinary memory. `first` is the group's first
/// rank.
std::unique_ptr<Group> make_wire_group(Wire& wire, int first, const Alarm& alarm);

}  // namespace halfbyte
