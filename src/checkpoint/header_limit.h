#pragma once

#include "checkpoint/safetensors.h"

namespace halfbyte {

/// For the whole process. Change it only before any file is read.
inline std::uint64_t safetensors_header_limit = kMaxSafetensorsHeaderBytes;

}  // namespace halfbyte
