#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/model_text.h"
#include "text/output/output_parser.h"
#include "text/utf8.h"

namespace halfbyte {

inline ParserRules rules_for(const CallSyntax* calls,
                             ReasoningStart reasoning = ReasoningStart::none) {
    static const auto schemas = std::make_shared<const Json>(Json::parse(R"({
        "list_jobs": null,
        "my tool": {},
        "f": {"$defs": {"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"}},
              "properties": {
                  "text": {"type": "string"},
                  "int": {"type": "integer"},
                  "flag": {"type": "boolean"},
                  "opt": {"type": "object"},
                  "list": {"anyOf": [{"type": "array"}, {"type": "null"}]},
                  "ref": {"$ref": "#/$defs/count"},
                  "all": {"allOf": [{"type": ["string", "integer"]}, {"type": "string"}]},
                  "loop": {"$ref": "#/$defs/loop"},
                  "maybe": {"type": ["string", "null"]},
                  "id": {"oneOf": [{"type": "string"}, {"type": "integer"}]},
                  "pick": {"enum": ["1", 2]}}},
        "g": {"$ref": "#/definitions/a",
              "definitions": {"a": {"additionalProperties": {"type": "string"}}}}})"));
    return {reasoning, calls, schemas};
}

/// Such as "[think:hm][4][f{...}]". A call that is not whole has no closing bracket.
inline std::string shown(const OutputParts& parts) {
    std::string text;
    for (const OutputPart& part : parts) {
        const bool open = part.kind == OutputPart::Kind::call && !part.whole;
        text += part.kind == OutputPart::Kind::reasoning ? "[think:" : "[";
        text += part.name + part.text + (open ? "" : "]");
    }
    return text;
}

inline OutputParts parse_pieces(const ParserRules& rules,
                                const std::vector<std::string_view>& pieces, bool end_of_turn) {
    OutputParser parser(rules);
    OutputParts joined;
    const auto add = [&](const OutputParts& parts) {
        for (const OutputPart& part : parts) {
            EXPECT_FALSE(find_invalid_utf8(part.text));
            append_part(joined, part);
        }
    };
    for (const std::string_view piece : pieces) {
        add(push_model_text(parser, rules, piece));
    }
    add(parser.finish(end_of_turn));
    return joined;
}

/// Also checks that a cut between any two characters or markers changes nothing, nor do all such
/// cuts.
inline OutputParts parts_of(const ParserRules& rules, std::string_view text,
                            bool end_of_turn = true) {
    std::vector<std::string_view> characters;
    const OutputParts whole = parse_pieces(rules, {text}, end_of_turn);
    for (std::size_t cut = 0; cut < text.size(); cut += characters.back().size()) {
        EXPECT_EQ(parse_pieces(rules, {text.substr(0, cut), text.substr(cut)}, end_of_turn), whole);
        characters.push_back(first_unit(rules, text.substr(cut)));
    }
    EXPECT_EQ(parse_pieces(rules, characters, end_of_turn), whole);
    return whole;
}

inline std::string parsed(const ParserRules& rules, std::string_view text,
                          bool end_of_turn = true) {
    return shown(parts_of(rules, text, end_of_turn));
}

}  // namespace halfbyte
