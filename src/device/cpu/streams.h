#pragma once

// Hyper-connections. Streams are cut into stretches of columns, so all threads share even one row.

#include "device/cpu/machine.h"
#include "device/ops.h"

namespace halfbyte {

void write_streams(Machine& machine, const op::WriteStreams& args);
void read_streams(Machine& machine, const op::ReadStreams& args);

}  // namespace halfbyte
