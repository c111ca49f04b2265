#pragma once

#include <functional>
#include <optional>
#include <string>

#include "checkpoint/matrix_layout.h"
#include "checkpoint/quantization_config.h"

namespace halfbyte {

/// Gives a module's tensor by the last part of its name, such as "weight", or null.
using FindPart = std::function<const StoredTensor*(const std::string& part)>;

/// Decides a module's format from the tensors that it has. Nothing if it has no weight; fails on a
/// format that is not supported and on tensors that contradict each other.
std::optional<MatrixLayout> detect_layout(const FindPart& find,
                                          const QuantizationConfig& quantization);

}  // namespace halfbyte
