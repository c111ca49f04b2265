#pragma once

// Models of the instructions in targets/.

#include "device/gpu/emulator/amd_loads.h"
#include "device/gpu/emulator/amd_matrix.h"
#include "device/gpu/emulator/amd_transposes.h"
#include "device/gpu/emulator/common_instructions.h"
#include "device/gpu/emulator/nvidia_instructions.h"
