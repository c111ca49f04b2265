#include "text/tokenizer/pre_tokenizer.h"

#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Whether two neighbouring stretches, each a match or the gap between two, stay together.
bool stay_together(SplitBehavior behavior, bool first_matches, bool second_matches) {
    switch (behavior) {
        case SplitBehavior::merged_with_previous:
            return !first_matches && second_matches;
        case SplitBehavior::merged_with_next:
            return first_matches && !second_matches;
        case SplitBehavior::contiguous:
            return first_matches == second_matches;
        case SplitBehavior::removed:
        case SplitBehavior::isolated:
            break;
    }
    return false;
}

/// Python's idea of a space, which takes in the four separators of ASCII.
bool is_python_space(char32_t code) {
    return is_whitespace(code) || (code >= 0x1C && code <= 0x1F);
}

/// Slices are counted from the start of the text, and a run from the last cut.
void cut_long_text(std::string_view text, TextCuts cuts, Meter& meter, const PieceSink& on_piece) {
    std::size_t begin = 0;
    if (text.size() > cuts.longest_run) {
        std::size_t run = 0;
        bool in_spaces = false;
        for (std::size_t offset = 0, count = 0; offset < text.size(); ++count, ++run) {
            const auto [code, size] = first_char(text.substr(offset));
            meter.advance(size);
            if (is_python_space(code) != in_spaces) {
                in_spaces = !in_spaces;
                run = 0;
            }
            if (run == cuts.longest_run || (count > 0 && count % cuts.longest_slice == 0)) {
                on_piece(text.substr(begin, offset - begin));
                begin = offset;
                run = 0;
            }
            offset += size;
        }
    }
    on_piece(text.substr(begin));
}

}  // namespace

PreTokenizer::PreTokenizer(const PreTokenizerSpec& spec)
    : cuts_(spec.cuts), add_prefix_space_(spec.add_prefix_space) {
    for (const SplitRule& rule : spec.splits) {
        steps_.push_back({Regex(rule.pattern, rule.is_literal), rule.behavior, rule.invert});
    }
    if (spec.use_gpt2_pattern) {
        gpt2_step_ = Step{Regex(kGpt2Pattern), SplitBehavior::isolated, false};
    }
}

void PreTokenizer::split(std::string_view text, Meter& meter, const PieceSink& on_word) const {
    const std::size_t copies = add_prefix_space_ ? 3 : 1;
    meter.spend(copies * text.size());
    const auto split_piece = [&](std::string_view piece) {
        split_from(0, {piece, with_stand_ins(piece, meter)}, on_word);
    };
    if (cuts_) {
        cut_long_text(text, *cuts_, meter, split_piece);
    } else {
        split_piece(text);
    }
    meter.refund(copies * text.size());
}

void PreTokenizer::apply(const Step& step, Piece piece, const std::function<void(Piece)>& on_part) {
    std::size_t begin = 0;  // of the part being gathered
    std::size_t end = 0;
    bool last_matched = false;

    const auto hand_over = [&] {
        if (begin < end && !(last_matched && step.behavior == SplitBehavior::removed)) {
            on_part(
                {piece.text.substr(begin, end - begin), piece.subject.substr(begin, end - begin)});
        }
        begin = end;
    };
    const auto take_stretch = [&](std::size_t stretch_end, bool matched) {
        if (!stay_together(step.behavior, last_matched, matched)) {
            hand_over();
        }
        end = stretch_end;
        last_matched = matched;
    };

    step.regex.for_each_match(piece.subject, [&](std::size_t match_begin, std::size_t match_end) {
        if (end < match_begin) {
            take_stretch(match_begin, step.invert);
        }
        take_stretch(match_end, !step.invert);
    });
    if (end < piece.text.size()) {
        take_stretch(piece.text.size(), step.invert);
    }
    hand_over();
}

void PreTokenizer::split_from(std::size_t step, Piece piece, const PieceSink& on_word) const {
    if (step < steps_.size()) {
        apply(steps_[step], piece, [&](Piece part) { split_from(step + 1, part, on_word); });
    } else if (add_prefix_space_ && !piece.text.starts_with(' ')) {
        finish({std::string(" ").append(piece.text), std::string(" ").append(piece.subject)},
               on_word);
    } else {
        finish(piece, on_word);
    }
}

void PreTokenizer::finish(Piece piece, const PieceSink& on_word) const {
    if (gpt2_step_) {
        apply(*gpt2_step_, piece, [&](Piece word) { on_word(word.text); });
    } else {
        on_word(piece.text);
    }
}

}  // namespace halfbyte
