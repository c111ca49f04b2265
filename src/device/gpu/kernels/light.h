#pragma once

#include "device/gpu/arguments/light.h"
#include "device/gpu/kernels/exchange.h"
#include "device/gpu/kernels/heads.h"
#include "device/gpu/kernels/route.h"
#include "device/gpu/kernels/rows.h"
#include "device/gpu/kernels/sync.h"
#include "device/gpu/kernels/tokens.h"
