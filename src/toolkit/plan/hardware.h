#pragma once

#include <optional>
#include <string>

#include "device/backend.h"
#include "runtime/loading/gpu_dry_run.h"
#include "toolkit/profile/machine_limits.h"

namespace halfbyte::plan {

/// What real kernels make of a device's peaks.
struct Efficiency {
    double memory = 1;
    double products = 1;
    double attention = 1;  // of the BF16 peak; the indexer too
    double link = 1;
    double op_seconds = 0;        // that every launch takes besides its work
    double exchange_seconds = 0;  // likewise, each time that ranks wait for one another
};

/// One device. Rates are a second.
struct Hardware {
    std::string name;
    std::string source;
    double memory_bytes = 0;
    double read_bytes = 0;

    // Multiply-adds with weights of each kind.
    double fp4 = 0;
    double fp8 = 0;
    double bf16 = 0;
    double fp32 = 0;

    double link_bytes = 0;  // each way, to all its peers together
    int links = 1;  // in a mesh, a rank has one link to each peer; behind a switch, one to all

    Efficiency efficiency;
    double network_bytes = 0;        // each way, to all its peers on other nodes together
    std::optional<AbsentGpus> gpus;  // nothing for a CPU
};

/// By a built-in name, or from a JSON or CSV file.
Hardware find_hardware(const std::string& name_or_file);

/// Times the kernels of `cpu`, which takes a few seconds.
Hardware measure_this_machine(Backend& cpu, MachineLimits& limits);

}  // namespace halfbyte::plan
