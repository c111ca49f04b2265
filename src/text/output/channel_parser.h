#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "text/output/json_arguments.h"
#include "text/output/output_part.h"
#include "text/output/parser_rules.h"

namespace halfbyte {

/// The `OutputParser` of channels.h. A message with a recipient is a call, `final` and `commentary`
/// are the answer, and any other channel is reasoning. No header is too malformed to be read.
class ChannelParser {
public:
    explicit ChannelParser(ParserRules rules);

    OutputParts push(std::string_view text);
    OutputParts push_marker(std::string_view marker);
    OutputParts finish(bool end_of_turn);
    bool in_reasoning() const;
    static std::size_t held_characters() { return 0; }

private:
    using Kind = OutputPart::Kind;

    void read_text(std::string_view text);
    void read_marker(std::string_view marker);
    void read_header(char byte);
    void begin_message(bool has_marker);
    void begin_text(Kind kind);
    void write(std::string_view text);
    void end_message();

    ParserRules rules_;
    OutputParts parts_;

    std::string header_;
    std::optional<Kind> message_;  // nothing inside a header
    JsonArguments arguments_;

    std::optional<Kind> last_written_;
    bool begins_paragraph_ = false;
    std::string reasoning_;  // of this message
    bool answered_ = false;  // or called
};

}  // namespace halfbyte
