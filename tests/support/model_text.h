#pragma once

// Gives a parser a text as a decoder would, if each marker of channels in it came as its own token.

#include <cstddef>
#include <string_view>

#include "base/strings.h"
#include "text/output/channels.h"
#include "text/output/output_parser.h"
#include "text/utf8.h"

namespace halfbyte {

/// The marker or the character that the text begins with. Nothing can cut it.
inline std::string_view first_unit(const ParserRules& rules, std::string_view text) {
    for (const std::string_view marker : channels::kTokens) {
        if (rules.thinking_tags.in_channels && text.starts_with(marker)) {
            return marker;
        }
    }
    return text.substr(0, first_char(text).size);
}

inline OutputParts push_model_text(OutputParser& parser, const ParserRules& rules,
                                   std::string_view text) {
    OutputParts parts;
    const auto add = [&](const OutputParts& more) {
        parts.insert(parts.end(), more.begin(), more.end());
    };

    std::size_t plain = 0;
    while (plain < text.size()) {
        const std::string_view unit = first_unit(rules, text.substr(plain));
        if (is_among(unit, channels::kTokens)) {
            add(parser.push(text.substr(0, plain)));
            add(parser.push_marker(unit));
            text.remove_prefix(plain + unit.size());
            plain = 0;
        } else {
            plain += unit.size();
        }
    }
    add(parser.push(text));
    return parts;
}

}  // namespace halfbyte
