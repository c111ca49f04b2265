#include "device/cpu/kernels.h"

#include <string>

#include "base/error.h"
#include "base/suggest.h"

namespace halfbyte {

const Kernels& find_kernels(std::string_view name) {
    std::string names;
    std::vector<std::string> known;
    for (const Kernels* kernels : usable_kernels()) {
        if (name == "auto" || name == kernels->name) {
            return *kernels;
        }
        names += std::string(", ") + kernels->name;
        known.emplace_back(kernels->name);
    }
    fail("this CPU cannot run kernels named '{}'; it can run: auto{}{}", name, names,
         did_you_mean(name, known));
}

}  // namespace halfbyte
