#pragma once

#include "device/ops.h"

namespace halfbyte {

void route_row(const op::Route& args, int row);

}  // namespace halfbyte
