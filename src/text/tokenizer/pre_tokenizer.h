#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/meter.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/spec.h"

namespace halfbyte {

/// Cuts a text into the words that BPE sees one at a time.
class PreTokenizer {
public:
    explicit PreTokenizer(const PreTokenizerSpec& spec);

    void split(std::string_view text, Meter& meter, const PieceSink& on_word) const;

private:
    struct Step {
        Regex regex;
        SplitBehavior behavior;
        bool invert;
    };

    /// Part of the text, and the same part as the patterns are shown it.
    struct Piece {
        std::string_view text;
        std::string_view subject;
    };

    static void apply(const Step& step, Piece piece, const std::function<void(Piece)>& on_part);
    void split_from(std::size_t step, Piece piece, const PieceSink& on_word) const;
    void finish(Piece piece, const PieceSink& on_word) const;

    std::optional<TextCuts> cuts_;
    std::vector<Step> steps_;
    std::optional<Step> gpt2_step_;
    bool add_prefix_space_;
};

}  // namespace halfbyte
