#pragma once

#include <cstddef>
#include <string_view>
#include <variant>

#include "text/output/channel_parser.h"
#include "text/output/output_part.h"
#include "text/output/parser_rules.h"
#include "text/output/tag_parser.h"

namespace halfbyte {

/// Splits a model's text into reasoning, answer and tool calls as it comes. The joined parts do not
/// depend on how the text was cut. Reasoning and string arguments are kept byte for byte.
class OutputParser {
public:
    explicit OutputParser(const ParserRules& rules)
        : parser_(rules.thinking_tags.in_channels ? Parser(ChannelParser(rules))
                                                  : Parser(TagParser(rules))) {}

    /// Whole characters in, whole characters out.
    OutputParts push(std::string_view text) {
        return std::visit([&](auto& parser) { return parser.push(text); }, parser_);
    }

    /// For a marker that came as its own token. In channels nothing else is one, since a model may
    /// quote a marker from a tool's result. Tags count however they are spelled.
    OutputParts push_marker(std::string_view marker) {
        auto* channels = std::get_if<ChannelParser>(&parser_);
        return channels != nullptr ? channels->push_marker(marker) : push(marker);
    }

    /// A call that a limit has cut stays unclosed. A model that ends its turn without ever closing
    /// its reasoning has skipped it, so that text is given again as its answer.
    OutputParts finish(bool end_of_turn) {
        return std::visit([&](auto& parser) { return parser.finish(end_of_turn); }, parser_);
    }

    bool in_reasoning() const {
        return std::visit([](const auto& parser) { return parser.in_reasoning(); }, parser_);
    }

    /// How much may yet turn out to be answer.
    std::size_t held_characters() const {
        return std::visit([](const auto& parser) { return parser.held_characters(); }, parser_);
    }

private:
    using Parser = std::variant<TagParser, ChannelParser>;

    Parser parser_;
};

}  // namespace halfbyte
