#pragma once

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/attention.h"
#else
#include "device/gpu/kernels/amd/attention.h"
#endif
