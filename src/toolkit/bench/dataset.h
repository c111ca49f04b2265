#pragma once

// The text of `bench --dataset`. It is tokenized once, so that making a prompt holds up no stream.

#include <cstddef>
#include <filesystem>
#include <vector>

#include "text/tokenizer/tokenizer.h"
#include "toolkit/bench/prompt_source.h"

namespace halfbyte::bench {

/// Words such as " the" that are one token wherever they stand, so that a text made of them has an
/// exact length.
std::vector<TokenId> whole_words(const Tokenizer& tokenizer);

struct Dataset {
    PromptSource source;
    Tokenizer tokenizer;
    std::vector<TokenId> words;  // the tokenizer's whole words; at least two

    std::vector<TokenId> tokens;    // of every distinct passage, in order; none is special
    std::vector<std::size_t> ends;  // where a prompt may end, rising; at least one
};

/// Reads only the start of a large file. Throws if it has fewer tokens than `longest_prompt`, which
/// would then have to repeat itself.
Dataset read_dataset(const std::filesystem::path& path, const Tokenizer& tokenizer,
                     int longest_prompt);

}  // namespace halfbyte::bench
