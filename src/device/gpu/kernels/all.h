#pragma once

// Include a set of instructions (`isa`) and a chip's header first. A kernel is a function of its
// arguments and of its block's shared memory.

#include "device/gpu/arguments/all.h"
#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/indexer.h"
#include "device/gpu/kernels/light.h"
#include "device/gpu/kernels/products.h"
#include "device/gpu/kernels/sampler.h"
