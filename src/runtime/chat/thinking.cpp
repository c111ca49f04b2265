#include "runtime/chat/chat.h"

#include <algorithm>

#include "base/strings.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

/// For a template that shows no switch, in case it reads one all the same.
constexpr TemplateSwitch kUsualSwitch = {"enable_thinking"};

/// What template variables say of thinking, under any dialect's name.
std::optional<bool> switched(const Json& variables) {
    for (const Dialect* dialect : dialects()) {
        const auto value = variables.find(dialect->thinks.variable);
        for (const bool on : {true, false}) {
            if (value != variables.end() && !value.key().empty() &&
                *value == dialect->thinks.value(on)) {
                return on;
            }
        }
    }
    return std::nullopt;
}

bool is_switch(std::string_view variable) {
    return std::ranges::any_of(
        dialects(), [&](const Dialect* dialect) { return dialect->thinks.variable == variable; });
}

/// Unless the request has set that variable itself.
void set_switch(Json& variables, const TemplateSwitch& which, bool on) {
    if (!which.variable.empty()) {
        variables.emplace(std::string(which.variable), which.value(on));
    }
}

std::optional<bool> asked_thinking(const Conversation& conversation, const TemplateTraits& traits) {
    const ThinkingOptions& asked = conversation.thinking;
    if (asked.enabled) {
        return asked.enabled;
    }
    if (asked.effort.empty()) {
        return conversation.rules.reasoning.budget > 0 ? std::optional(true) : asked.by_default;
    }
    // Where the lowest level is a high one, no thinking is nearer to the least. So it is at Z.ai.
    const bool too_little = asked.effort == "minimal" && !traits.efforts.empty() &&
                            !is_among(traits.efforts.at("minimal"), {"minimal", "low"});
    return asked.effort != "none" && !too_little;
}

}  // namespace

bool settle_thinking(Conversation& conversation, const TemplateTraits& traits,
                     const Json& defaults) {
    const ThinkingOptions& asked = conversation.thinking;
    Json& variables = conversation.variables;

    if (asked.clears_history) {
        for (const Dialect* dialect : dialects()) {
            set_switch(variables, dialect->clears_thinking, *asked.clears_history);
        }
    }

    // The request's own variables win over its fields, and those over the server's defaults.
    std::optional<bool> thinks = switched(variables);
    thinks = thinks ? thinks : asked_thinking(conversation, traits);
    const bool is_asked = thinks.has_value();
    thinks = is_asked ? thinks : switched(defaults);

    // Whichever dialect's name it came under, the template gets it under its own.
    const bool has_switch = traits.thinking_switch != nullptr;
    if (thinks) {
        set_switch(variables, has_switch ? *traits.thinking_switch : kUsualSwitch, *thinks);
    }

    const bool cannot_stop = thinks == false && !has_switch;
    const std::string effort = cannot_stop || asked.effort == "none" ? "low" : asked.effort;
    if (!effort.empty()) {
        const auto nearest = traits.efforts.find(effort);
        variables.emplace("reasoning_effort",
                          nearest == traits.efforts.end() ? effort : nearest->second);
    }

    for (const auto& [name, value] : defaults.items()) {
        if (!is_asked || !is_switch(name)) {
            variables.emplace(name, Json(value));
        }
    }
    return cannot_stop;
}

}  // namespace halfbyte
