// Every call that answers.cpp does not define fails as "not supported".

#include "device/gpu/vendors/api.h"

#define REFUSE(field, Type, symbol)         \
    extern "C" [[gnu::weak]] int symbol() { \
        return 801;                         \
    }
#define REFUSE_BOTH(field, Type, hip_symbol, cuda_symbol) \
    REFUSE(field, Type, hip_symbol) REFUSE(field, Type, cuda_symbol)

// NOLINTBEGIN(readability-identifier-naming): the vendors' names
HALFBYTE_COMMON_CALLS(REFUSE_BOTH)
HALFBYTE_HIP_CALLS(REFUSE)
HALFBYTE_CUDA_CALLS(REFUSE)
// NOLINTEND(readability-identifier-naming)
