#pragma once

#include <string>

#include "base/json.h"
#include "runtime/loading/model_options.h"

namespace halfbyte::kit {

struct Gpus {
    std::string flag;  // as --device names them
    std::string name;
    std::string chip;
    int count = 0;
    bool emulated = false;
    std::string driver;  // the vendor's library, whose file name has its version
};

/// Loads no kernel, so that the kit can start where those fail. Fails if there is no GPU.
Gpus find_gpus(const ModelOptions& options);

/// This machine, and the software that the GPUs are reached through.
Json describe_host(const Gpus& gpus);

}  // namespace halfbyte::kit
