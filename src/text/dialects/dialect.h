#pragma once

// A dialect is how one family of models thinks, calls tools and stops. Each is a file in this
// folder, and `dialects()` lists them.

#include <array>
#include <span>
#include <string_view>

#include "base/json.h"
#include "text/output/markup.h"

namespace halfbyte {

class ChatTemplate;

/// A variable of a chat template, with its two values as JSON text.
struct TemplateSwitch {
    std::string_view variable;  // empty if the family has none
    std::string_view on = "true";
    std::string_view off = "false";

    Json value(bool is_on) const;
};

struct Dialect {
    using Names = std::string_view;  // between commas

    /// The family's chat templates have all of these. A model writes its turns as its template
    /// writes the earlier ones.
    std::array<std::string_view, 2> signs;
    std::string_view counter_sign;  // a template that has this too is another family's

    const ThinkingTags* thinking_tags = nullptr;
    Names reasoning_parsers;  // SGLang's names, for --reasoning-parser
    TemplateSwitch thinks;
    TemplateSwitch clears_thinking;  // of earlier turns
    Names efforts;  // those that the model was trained with, if its template does not show them

    const CallSyntax* calls = nullptr;
    Names call_parsers;  // SGLang's names, for --tool-call-parser

    /// For a template that wants the messages or the tools in a form of its own.
    void (*rewrite)(Json& variables, std::string_view template_source) = nullptr;

    /// The special tokens that end a turn, which a checkpoint's configs do not always list.
    Names stop_tokens;
};

extern const Dialect kDeepseekDialect;
extern const Dialect kDeepseekV31Dialect;
extern const Dialect kDeepseekV32Dialect;
extern const Dialect kDeepseekV4Dialect;
extern const Dialect kGlmDialect;
extern const Dialect kGraniteDialect;
extern const Dialect kHarmonyDialect;
extern const Dialect kKimiDialect;
extern const Dialect kMinimaxDialect;
extern const Dialect kQwenDialect;
extern const Dialect kQwenXmlDialect;

std::span<const Dialect* const> dialects();

/// The first whose signs the template has, or else one that has nothing.
const Dialect& find_dialect(std::string_view template_source);

/// Lets the template's dialect rewrite these variables. It may add one.
void fit_to_dialect(Json& variables, const ChatTemplate& chat_template);

Markup detect_markup(const ChatTemplate& chat_template);

/// Whether a token is a tag of any dialect. The parsers must see it even if it is special. Those of
/// channels do not count, since they also make the turns of a chat.
bool is_marker(std::string_view token);

inline bool has_text(std::string_view source, std::string_view text) {
    return source.find(text) != std::string_view::npos;
}

}  // namespace halfbyte
