#pragma once

#include "device/gpu/kernels/recurrence/delta_rule.h"
#include "device/gpu/kernels/recurrence/gate.h"
#include "device/gpu/kernels/recurrence/prepare.h"
