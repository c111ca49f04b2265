#pragma once

#include "device/gpu/kernels/indexer/scoring.h"
#include "device/gpu/kernels/indexer/selection.h"
