#include "text/output/tag_parser.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace halfbyte {

TagParser::TagParser(ParserRules rules)
    : rules_(std::move(rules)),
      state_(rules_.reasoning == ReasoningStart::none ? State::answer : State::opening),
      early_calls_(rules_.calls, rules_.schemas) {}

OutputParts TagParser::push(std::string_view text) {
    if (rules_.parses()) {
        read(text);
    } else {
        append_part(parts_, {OutputPart::Kind::answer, std::string(text)});
    }
    return std::exchange(parts_, {});
}

OutputParts TagParser::finish(bool end_of_turn) {
    if (state_ == State::opening) {
        leave_opening();
    }
    if (state_ == State::reasoning) {
        write_reasoning(early_calls_.push(scanner_.take_held()));
    }
    if (end_of_turn) {
        end_turn_in_reasoning();
    } else {
        write_reasoning(early_calls_.release());
    }
    while (state_ == State::call && end_of_turn) {
        leave_call(call_->end_of_turn(parts_));
    }
    if (state_ == State::answer) {
        write_answer(scanner_.take_held());
        append_part(parts_, {OutputPart::Kind::answer, after_call_ ? "" : blanks_});
    }
    return std::exchange(parts_, {});
}

/// Or just after it, with nothing but blanks for an answer.
void TagParser::end_turn_in_reasoning() {
    const bool closed = state_ != State::reasoning;
    const auto [thought, calls] = early_calls_.end_of_turn(closed);
    write_reasoning(thought);
    if (!closed || !calls.empty()) {
        state_ = State::answer;
        read(calls.empty() ? std::exchange(reasoning_, {}) : calls);
    }
}

bool TagParser::in_reasoning() const {
    return state_ == State::reasoning ||
           (state_ == State::opening && rules_.reasoning == ReasoningStart::inside);
}

std::size_t TagParser::held_characters() const {
    return in_reasoning() ? 0 : blanks_.size() + count_characters(scanner_.held());
}

void TagParser::read(std::string_view text) {
    for (const char byte : text) {
        switch (state_) {
            case State::opening:
                read_opening(byte);
                break;
            case State::reasoning:
                read_reasoning(byte);
                break;
            case State::answer:
                read_answer(byte);
                break;
            case State::call:
                call_text_ += byte;
                leave_call(call_->push(byte, parts_));
                break;
        }
    }
}

/// A model may write <think> although the prompt has done so.
void TagParser::read_opening(char byte) {
    if (is_blank(byte) && scanner_.held().empty()) {
        blanks_ += byte;
        return;
    }
    const MarkerScanner::Step step = scanner_.push(byte, {rules_.thinking_tags.open});
    if (!step.marker.empty()) {
        blanks_.clear();
        state_ = State::reasoning;
    } else if (!step.text.empty()) {
        blanks_ += step.text;
        leave_opening();
    }
}

void TagParser::leave_opening() {
    const std::string text = std::exchange(blanks_, {}) + scanner_.take_held();
    state_ = rules_.reasoning == ReasoningStart::inside ? State::reasoning : State::answer;
    read(text);
}

void TagParser::read_reasoning(char byte) {
    const MarkerScanner::Step step = scanner_.push(byte, {rules_.thinking_tags.close});
    write_reasoning(early_calls_.push(step.text));
    if (!step.marker.empty()) {
        state_ = State::answer;
        newlines_to_skip_ = 2;
    }
}

void TagParser::write_reasoning(const std::string& text) {
    reasoning_ += text;
    append_part(parts_, {OutputPart::Kind::reasoning, text});
}

void TagParser::read_answer(char byte) {
    if (!answered_ && !is_blank(byte)) {
        write_reasoning(early_calls_.release());
    }
    if (byte == '\n' && newlines_to_skip_ > 0) {
        --newlines_to_skip_;
        return;
    }
    newlines_to_skip_ = 0;

    if (rules_.calls == nullptr || (rules_.formed_answer && answered_)) {
        write_answer(scanner_.take_held() + byte);
        append_part(parts_, {OutputPart::Kind::answer, std::exchange(blanks_, {})});
        return;
    }
    const CallSyntax& syntax = *rules_.calls;
    const MarkerScanner::Step step = scanner_.push(byte, syntax.openers, syntax.stray_closer);
    write_answer(step.text);
    if (step.marker.empty() || step.marker == syntax.stray_closer) {
        write_answer(after_call_ ? "" : step.marker);
    } else {
        state_ = State::call;
        call_ = syntax.make_reader({syntax, step.marker, *rules_.schemas});
        call_marker_ = step.marker;
    }
}

void TagParser::write_answer(std::string_view text) {
    for (const char byte : text) {
        blanks_ += byte;
        if (!is_blank(byte)) {
            append_part(parts_, {OutputPart::Kind::answer, std::exchange(blanks_, {})});
            answered_ = true;
            after_call_ = false;
        }
    }
}

void TagParser::leave_call(CallReader::Status status) {
    if (status == CallReader::Status::reading) {
        return;
    }
    state_ = State::answer;
    const std::string text = std::exchange(call_text_, {});
    if (status == CallReader::Status::ended) {
        blanks_.clear();
        after_call_ = true;
    } else {
        // Its end may be the start of a real call.
        const std::size_t tail = std::min(text.rfind('<'), text.size());
        write_answer(call_marker_);
        write_answer(text.substr(0, tail));
        read(text.substr(tail));
    }
}

}  // namespace halfbyte
