#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "text/output/call_reader.h"
#include "text/output/early_calls.h"
#include "text/output/output_part.h"
#include "text/output/parser_rules.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// The `OutputParser` for reasoning and calls that stand between tags.
///
/// The answer loses the two newlines that may follow the reasoning, and the whitespace that only
/// sets calls apart. Calls that end both the reasoning and the turn are made, and only what
/// precedes them is thought.
class TagParser {
public:
    explicit TagParser(ParserRules rules);

    OutputParts push(std::string_view text);
    OutputParts finish(bool end_of_turn);
    bool in_reasoning() const;
    std::size_t held_characters() const;

private:
    enum class State { opening, reasoning, answer, call };

    void read(std::string_view text);
    void read_opening(char byte);
    void leave_opening();
    void read_reasoning(char byte);
    void write_reasoning(const std::string& text);
    void end_turn_in_reasoning();
    void read_answer(char byte);
    void write_answer(std::string_view text);
    void leave_call(CallReader::Status status);

    ParserRules rules_;
    State state_;
    MarkerScanner scanner_;
    OutputParts parts_;

    EarlyCalls early_calls_;
    std::string reasoning_;
    std::string blanks_;  // at the end of the text so far
    int newlines_to_skip_ = 0;
    bool answered_ = false;
    bool after_call_ = false;

    std::unique_ptr<CallReader> call_;
    std::string_view call_marker_;
    std::string call_text_;
};

}  // namespace halfbyte
