#pragma once

// Each family lists its kernels as CHIPS(name, arguments, function). CHIPS is the one of the list's
// five parameters that names the chips which have the kernel.

#include "device/gpu/arguments/attention.h"
#include "device/gpu/arguments/indexer.h"
#include "device/gpu/arguments/light.h"
#include "device/gpu/arguments/pooling.h"
#include "device/gpu/arguments/products.h"
#include "device/gpu/arguments/recurrence.h"
#include "device/gpu/arguments/sampler.h"
#include "device/gpu/arguments/streams.h"

#define HALFBYTE_ALL_KERNELS(...)            \
    HALFBYTE_LIGHT_KERNELS(__VA_ARGS__)      \
    HALFBYTE_PRODUCTS_KERNELS(__VA_ARGS__)   \
    HALFBYTE_ATTENTION_KERNELS(__VA_ARGS__)  \
    HALFBYTE_INDEXER_KERNELS(__VA_ARGS__)    \
    HALFBYTE_RECURRENCE_KERNELS(__VA_ARGS__) \
    HALFBYTE_POOLING_KERNELS(__VA_ARGS__)    \
    HALFBYTE_STREAMS_KERNELS(__VA_ARGS__)    \
    HALFBYTE_SAMPLER_KERNELS(__VA_ARGS__)
