#pragma once

#include "device/cpu/machine.h"
#include "device/ops.h"

namespace halfbyte {

void pool_entries(Machine& machine, const op::Pool& args);

}  // namespace halfbyte
