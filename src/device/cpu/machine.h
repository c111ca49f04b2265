#pragma once

#include "device/cpu/kernels.h"
#include "device/cpu/thread_pool.h"
#include "device/cpu/tiling.h"
#include "device/cpu/workspace.h"

namespace halfbyte {

/// What the heavy ops work with.
struct Machine {
    const Kernels& kernels;
    ThreadPool pool;
    Workspace workspace;
    Tiling tiling;  // of the op that is running
};

}  // namespace halfbyte
