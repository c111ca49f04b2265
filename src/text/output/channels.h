#pragma once

// OpenAI's Harmony format, in which a turn is a series of messages. A header names each message's
// channel and, for a call, its recipient. The prompt ends inside the first header:
//
//   <|channel|>analysis<|message|>The reasoning<|end|>
//   <|start|>assistant<|channel|>commentary<|message|>A preamble to a call<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.name<|message|>{"k": "v"}<|call|>
//   <|start|>assistant<|channel|>final<|message|>The answer<|return|>

#include <string_view>

#include "text/output/markup.h"

namespace halfbyte::channels {

inline constexpr std::string_view kStart = "<|start|>";
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kConstrain = "<|constrain|>";
inline constexpr std::string_view kMessage = "<|message|>";
inline constexpr std::string_view kEnd = "<|end|>";
inline constexpr std::string_view kCall = "<|call|>";
inline constexpr std::string_view kReturn = "<|return|>";

inline constexpr MarkerList kTokens = {kStart, kChannel, kConstrain, kMessage,
                                       kEnd,   kCall,    kReturn};

inline constexpr std::string_view kNextHeader = "<|start|>assistant";
inline constexpr std::string_view kCommentary = "<|channel|>commentary";
inline constexpr std::string_view kFinal = "<|channel|>final";
inline constexpr std::string_view kFunctions = "functions.";

inline constexpr ThinkingTags kAnalysis = {"<|channel|>analysis<|message|>", kEnd, true};

}  // namespace halfbyte::channels
