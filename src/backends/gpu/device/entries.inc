// The entry point hb_NAME of each of the chip's kernels.

#include "backends/gpu/kernels/all.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

#define HALFBYTE_DEFINE_ENTRY(name, Arguments, function)                 \
    extern "C" HALFBYTE_ENTRY void hb_##name(const Arguments arguments) { \
        __attribute__((shared)) SharedOf<decltype(&function)> memory;     \
        function(arguments, memory);                                      \
    }

HALFBYTE_CHIP_KERNELS(HALFBYTE_DEFINE_ENTRY)

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
