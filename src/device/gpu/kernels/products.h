#pragma once

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/products.h"
#else
#include "device/gpu/kernels/amd/products.h"
#endif

#include "device/gpu/kernels/embed.h"
#include "device/gpu/kernels/router.h"
