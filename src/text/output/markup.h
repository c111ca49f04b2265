#pragma once

// How a model sets its reasoning and its tool calls apart from its answer. The dialects fill these
// in, and the output parser and the grammar follow them.

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

class CallReader;
struct CallSyntax;

/// In a list that is scanned for, each begins with '<' and has no other.
using MarkerList = std::initializer_list<std::string_view>;

struct ThinkingTags {
    std::string_view open;
    std::string_view close;
    bool in_channels = false;  // the whole output is messages, as channels.h describes
};

// The tags that several families share.
inline constexpr ThinkingTags kThinkTags = {"<think>", "</think>"};
inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";

// GLM's arguments: <arg_key>k</arg_key><arg_value>v</arg_value>.
inline constexpr std::string_view kKeyOpen = "<arg_key>";
inline constexpr std::string_view kKeyClose = "</arg_key>";
inline constexpr std::string_view kValueOpen = "<arg_value>";
inline constexpr std::string_view kValueClose = "</arg_value>";

/// GLM may put one of these right after a value, as it would in JSON or in prose.
inline constexpr std::string_view kStrayMarks = ",.;";

/// What surrounds each argument of a call. A string is raw, and any other value is JSON.
struct ArgumentTags {
    std::string_view before_key;
    std::string_view after_key;
    std::string_view before_string;
    std::string_view before_json;  // if it is the same, only the schema tells the two apart
    std::string_view after_value;
    std::string_view slipped_close;  // a tag that begins so may stand for `after_value`

    bool takes_python_words = false;  // True, False and None
    bool has_glm_slips = false;       // stray marks, and keys without their opening tag
};

/// What a reader begins with. All of it must outlive the reader.
struct CallStart {
    const CallSyntax& syntax;
    std::string_view opener;  // which has just been read
    const Json& schemas;      // each tool's parameters, by its name
};

struct CallSyntax {
    const char* description = "";
    bool in_channels = false;  // a call is a message, and nothing below applies

    /// Those of its tags, or parts of them, that a vocabulary may have as single tokens.
    MarkerList tokens;

    MarkerList openers;             // a grammar writes the first
    std::string_view closer;        // may be empty
    std::string_view stray_closer;  // is dropped if it follows a call

    std::unique_ptr<CallReader> (*make_reader)(const CallStart& start) = nullptr;

    // What is written from the opener to the closer. Each newline in these is optional.
    std::string_view before_opener;
    std::string_view before_calls;
    std::string_view before_name;
    std::string_view name_prefix;  // a model may leave it out, unless a grammar holds it
    bool quotes_name = false;
    bool numbers_name = false;  // as in name:0
    std::string_view after_name;
    const ArgumentTags* argument_tags = nullptr;  // without them, the arguments are a JSON object
    std::string_view after_arguments;
    std::optional<std::string_view> between_calls;  // without it, each call has its own opener
    std::string_view after_calls;
};

/// What is parsed in a model's outputs. Null leaves that part in the answer's text.
struct Markup {
    const ThinkingTags* reasoning = nullptr;
    const CallSyntax* calls = nullptr;

    bool has_channels() const {
        return (reasoning != nullptr && reasoning->in_channels) ||
               (calls != nullptr && calls->in_channels);
    }
};

enum class ReasoningStart {
    none,      // the output begins with the answer
    inside,    // the prompt has opened the reasoning
    optional,  // the model may open it, after nothing but whitespace
};

}  // namespace halfbyte
