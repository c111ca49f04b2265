#pragma once

#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace halfbyte::bench {

/// Words such as " the" that are one token wherever they stand, so that a text made of them has an
/// exact length.
std::vector<TokenId> whole_words(const Tokenizer& tokenizer);

}  // namespace halfbyte::bench
