#include "backends/cpu/kernels.h"

#include <string>

#include "base/error.h"

namespace halfbyte {

const Kernels& find_kernels(std::string_view name) {
    std::string names;
    for (const Kernels* kernels : usable_kernels()) {
        if (name == "auto" || name == kernels->name) {
            return *kernels;
        }
        names += std::string(", ") + kernels->name;
    }
    fail("this CPU cannot run kernels named '{}'; it can run: auto{}", name, names);
}

}  // namespace halfbyte
