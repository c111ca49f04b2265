#pragma once

#include <filesystem>
#include <vector>

#include "base/tokens.h"
#include "model/config.h"

namespace halfbyte {

/// Sequences that each start at position 0.
using CalibrationText = std::vector<std::vector<TokenId>>;

/// An expert that sees fewer tokens than this is not calibrated.
inline constexpr int kLeastCalibrationTokens = 32;

/// Cuts a file's documents into sequences of at most `length` tokens. Of a file with more than
/// `most_tokens`, takes sequences spread evenly over all of it.
CalibrationText read_calibration_text(const std::filesystem::path& file,
                                      const std::filesystem::path& model, const ModelConfig& config,
                                      int most_tokens, int length, bool add_special_tokens = true);

std::size_t count_tokens(const CalibrationText& text);

}  // namespace halfbyte
