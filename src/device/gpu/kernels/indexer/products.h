#pragma once

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/scores.h"
#else
#include "device/gpu/kernels/amd/scores.h"
#endif
