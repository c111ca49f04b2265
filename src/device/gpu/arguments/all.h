#pragma once

// Every kernel, as X(name, arguments, function).

#include "device/gpu/arguments/attention.h"
#include "device/gpu/arguments/experts.h"
#include "device/gpu/arguments/indexer.h"
#include "device/gpu/arguments/products.h"
#include "device/gpu/arguments/rows.h"
#include "device/gpu/arguments/sampler.h"
#include "device/gpu/arguments/tokens.h"

#define HALFBYTE_COMMON_KERNELS(X) \
    HALFBYTE_TOKEN_KERNELS(X)      \
    HALFBYTE_ROW_KERNELS(X)        \
    HALFBYTE_INDEXER_KERNELS(X)    \
    HALFBYTE_ATTENTION_KERNELS(X)  \
    HALFBYTE_EXPERT_KERNELS(X)     \
    HALFBYTE_SAMPLER_KERNELS(X)    \
    HALFBYTE_WEIGHT_KERNELS(X)

#define HALFBYTE_AMD_KERNELS(X)       \
    HALFBYTE_AMD_ATTENTION_KERNELS(X) \
    HALFBYTE_AMD_INDEXER_KERNELS(X)   \
    HALFBYTE_AMD_WEIGHT_KERNELS(X)

#define HALFBYTE_NVIDIA_KERNELS(X)       \
    HALFBYTE_NVIDIA_ATTENTION_KERNELS(X) \
    HALFBYTE_NVIDIA_INDEXER_KERNELS(X)   \
    HALFBYTE_NVIDIA_WEIGHT_KERNELS(X)
