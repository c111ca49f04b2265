#pragma once

// How a model sets its reasoning and its tool calls apart from its answer. The dialects fill these
// in, and the output parser and the grammar follow them.

#include <initializer_list>
#include <memory>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

class CallReader;

/// Each begins with '<' and has no other.
using MarkerList = std::initializer_list<std::string_view>;

struct ThinkingTags {
    std::string_view open;
    std::string_view close;
};

// The tags that several families share.
inline constexpr ThinkingTags kThinkTags = {"<think>", "</think>"};
inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";

// Tagged arguments: <arg_key>k</arg_key><arg_value>v</arg_value>. A string is raw, and any other
// value is JSON.
inline constexpr std::string_view kKeyOpen = "<arg_key>";
inline constexpr std::string_view kKeyClose = "</arg_key>";
inline constexpr std::string_view kValueOpen = "<arg_value>";
inline constexpr std::string_view kValueClose = "</arg_value>";

/// A model may put one of these right after a tagged value, as it would in JSON or in prose.
inline constexpr std::string_view kStrayMarks = ",.;";

struct CallSyntax {
    const char* description = "";

    MarkerList openers;             // a grammar writes the first
    std::string_view closer;        // may be empty
    std::string_view stray_closer;  // is dropped if it follows a call

    /// For what follows an opener. `schemas` has each tool's parameters by its name, and must
    /// outlive the reader.
    std::unique_ptr<CallReader> (*make_reader)(const Json& schemas) = nullptr;

    // What a grammar writes between the opener and the closer. A leading newline is optional.
    bool tagged = false;  // a bare name and tagged arguments; otherwise both are JSON
    std::string_view before_calls;
    std::string_view before_name;
    std::string_view after_name;
    std::string_view after_arguments;
    std::string_view between_calls;  // if empty, each call has an opener of its own
    std::string_view after_calls;
};

/// What is parsed in a model's outputs. Null leaves that part in the answer's text.
struct Markup {
    const ThinkingTags* reasoning = nullptr;
    const CallSyntax* calls = nullptr;
};

enum class ReasoningStart {
    none,      // the output begins with the answer
    inside,    // the prompt has opened the reasoning
    optional,  // the model may open it, after nothing but whitespace
};

}  // namespace halfbyte
