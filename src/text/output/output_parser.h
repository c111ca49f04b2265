#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/output/call_reader.h"
#include "text/output/early_calls.h"
#include "text/output/markup.h"
#include "text/output/output_part.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// What to look for in one output. The default is nothing: all of it is the answer.
struct ParserRules {
    ReasoningStart reasoning = ReasoningStart::none;
    const CallSyntax* calls = nullptr;
    std::shared_ptr<const Json> schemas;  // with calls: each tool's parameters, by its name

    /// An answer that follows a schema or a regex stands alone, so a marker inside it is only text.
    bool formed_answer = false;

    ThinkingTags thinking_tags = kThinkTags;

    bool parses() const { return reasoning != ReasoningStart::none || calls != nullptr; }
};

/// Splits a model's text into reasoning, answer and tool calls as it comes. The joined parts do not
/// depend on how the text was cut.
///
/// Reasoning and string arguments are kept byte for byte. The answer loses the two newlines that
/// may follow the reasoning, and the whitespace that only sets calls apart.
class OutputParser {
public:
    explicit OutputParser(ParserRules rules);

    /// Whole characters in, whole characters out.
    OutputParts push(std::string_view text);

    /// A call that a limit has cut stays unclosed. A model that ends its turn without ever closing
    /// its reasoning has skipped it, so that text is given again as its answer. But calls that
    /// end both the reasoning and the turn are made, and only what precedes them is thought.
    OutputParts finish(bool end_of_turn);

    bool in_reasoning() const;

    /// How much may yet turn out to be answer. It is all ASCII.
    std::size_t held_bytes() const;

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
