#include "text/dialects/dialect.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "text/chat_template.h"
#include "text/output/channels.h"

namespace halfbyte {
namespace {

bool has_marker(const Dialect& dialect, std::string_view token) {
    const ThinkingTags* tags = dialect.thinking_tags;
    const CallSyntax* calls = dialect.calls;
    if (tags != nullptr && !tags->in_channels && is_among(token, {tags->open, tags->close})) {
        return true;
    }
    return calls != nullptr && is_among(token, calls->tokens);
}

}  // namespace

std::span<const Dialect* const> dialects() {
    // A template may have the signs of a later one too.
    static constexpr std::array kAll = {
        &kGraniteDialect,     &kGlmDialect,        &kQwenXmlDialect,     &kQwenDialect,
        &kDeepseekV32Dialect, &kDeepseekV4Dialect, &kDeepseekV31Dialect, &kDeepseekDialect,
        &kHarmonyDialect,     &kKimiDialect,       &kMinimaxDialect};
    return kAll;
}

Json TemplateSwitch::value(bool is_on) const {
    return Json::parse(is_on ? on : off);
}

const Dialect& find_dialect(std::string_view template_source) {
    static constexpr Dialect kUnknown{};
    const auto has = [&](std::string_view sign) { return has_text(template_source, sign); };
    const auto found = std::ranges::find_if(dialects(), [&](const Dialect* dialect) {
        return !dialect->signs[0].empty() && std::ranges::all_of(dialect->signs, has) &&
               (dialect->counter_sign.empty() || !has(dialect->counter_sign));
    });
    return found == dialects().end() ? kUnknown : **found;
}

void fit_to_dialect(Json& variables, const ChatTemplate& chat_template) {
    const std::string& source = chat_template.source(variables.contains("tools"));
    if (const auto rewrite = find_dialect(source).rewrite) {
        rewrite(variables, source);
    }
}

Markup detect_markup(const ChatTemplate& chat_template) {
    Markup markup{.calls = find_dialect(chat_template.source(true)).calls};

    if (markup.has_channels()) {
        markup.reasoning = &channels::kAnalysis;
        return markup;
    }

    // A model may take its thinking from one family and its calls from another.
    const std::string& source = chat_template.source();
    for (const Dialect* dialect : dialects()) {
        const ThinkingTags* tags = dialect->thinking_tags;
        if (tags != nullptr && !tags->in_channels &&
            (has_text(source, tags->open) || has_text(source, tags->close))) {
            markup.reasoning = tags;
            break;
        }
    }
    return markup;
}

bool is_marker(std::string_view token) {
    return std::ranges::any_of(dialects(),
                               [&](const Dialect* dialect) { return has_marker(*dialect, token); });
}

}  // namespace halfbyte
