#include "text/template_traits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "text/chat_template.h"

namespace halfbyte {
namespace {

using Part = TemplateTraits::Part;
using Rendering = std::optional<std::string>;  // nothing if the template raised

/// No template has this word of its own.
constexpr const char* kTracer = "qzprobe";

Json chat_message(const char* role, Json content = "text") {
    return {{"role", role}, {"content", std::move(content)}};
}

Json calling(const char* argument) {
    Json message = chat_message("assistant");
    const Json function = {{"name", "tool"}, {"arguments", {{"key", argument}}}};
    message["tool_calls"].push_back(
        {{"id", "123456789"}, {"type", "function"}, {"function", function}});
    return message;
}

Json result_of_call(const char* content) {
    Json message = chat_message("tool", content);
    message["tool_call_id"] = "123456789";
    return message;
}

Json one_tool(const char* parameter) {
    const Json property = {{"type", "string"}, {"description", "text"}};
    const Json parameters = {{"type", "object"},
                             {"properties", {{parameter, property}}},
                             {"required", Json::array({parameter})}};
    const Json function = {{"name", "tool"}, {"description", "text"}, {"parameters", parameters}};
    return Json::array({Json{{"type", "function"}, {"function", function}}});
}

class Prober {
public:
    explicit Prober(const ChatTemplate& chat_template) : template_(chat_template) {}

    TemplateTraits run() {
        traits_.written = template_.source() + template_.source(true);
        find_dropped(false);
        find_dropped(true);
        for (const char* kind : {"image", "video", "audio"}) {
            find_words_for(kind);
        }
        find_thinking_switch();
        find_efforts();

        const Json closed = {{"add_generation_prompt", false}};
        Json busy = calling("text");
        busy["reasoning_content"] = "text";
        traits_.busy_turn = render({chat_message("user"), busy}, closed).value_or("");
        traits_.plain_turn =
            render({chat_message("user"), chat_message("assistant"), chat_message("user")}, closed)
                .value_or("");
        return std::move(traits_);
    }

private:
    Rendering render(std::vector<Json> messages, Json variables = Json::object()) {
        variables["messages"] = std::move(messages);
        variables.emplace("add_generation_prompt", true);
        fit_to_dialect(variables, template_);
        try {
            std::string text = template_.render(variables);
            traits_.written += text;
            return text;
        } catch (const Error&) {
            return std::nullopt;
        }
    }

    /// What a template refuses it does not drop: it will tell the client itself.
    void find_dropped(bool with_tools) {
        const auto check = [&](Part part, std::vector<Json> messages, Json more = Json::object()) {
            if (with_tools) {
                more.emplace("tools", one_tool("key"));
            }
            const Rendering text = render(std::move(messages), std::move(more));
            // A late system message is moved to the front, which serves better than a refusal.
            if (text ? text->find(kTracer) == std::string::npos : part == Part::late_system) {
                traits_.dropped[with_tools ? 1 : 0].insert(part);
            }
        };
        const Json user = chat_message("user");
        const Json document = {{"doc_id", 1}, {"title", "text"}, {"text", kTracer}};

        check(Part::documents, {user}, {{"documents", Json::array({document})}});
        check(Part::system, {chat_message("system", kTracer), user});
        check(Part::late_system, {chat_message("system"), user, chat_message("assistant"),
                                  chat_message("system", kTracer), user});
        check(Part::calls, {user, calling(kTracer), result_of_call("text")});
        check(Part::results, {user, calling("text"), result_of_call(kTracer)});

        Json twice = calling("text");
        twice["tool_calls"].push_back(calling(kTracer)["tool_calls"][0]);
        check(Part::later_calls, {user, twice, result_of_call("text"), result_of_call("text")});
        Json bringing = chat_message("system");
        bringing["tools"] = one_tool(kTracer);
        check(Part::message_tools, {bringing, user});
        if (with_tools) {
            check(Part::tools, {user}, {{"tools", one_tool(kTracer)}});
            check(Part::tools, {chat_message("system"), user}, {{"tools", one_tool(kTracer)}});
        }
    }

    void find_words_for(const char* kind) {
        const Json edge = {{"type", "text"}, {"text", kTracer}};
        const Rendering text =
            render({chat_message("user", Json::array({edge, Json{{"type", kind}}, edge}))});
        if (!text || text->find(kTracer) == text->rfind(kTracer)) {
            return;
        }
        const std::size_t begin = text->find(kTracer) + std::string_view(kTracer).size();
        const std::string words = text->substr(begin, text->rfind(kTracer) - begin);

        // Neither the tokens that hold an image's place nor a printed list are such words.
        if (std::ranges::count(words, ' ') >= 3 && words.find("<|") == std::string::npos &&
            text == render({chat_message("user", kTracer + words + kTracer)})) {
            traits_.words_for_media.emplace(kind, words);
        }
    }

    void find_thinking_switch() {
        for (const Dialect* dialect : dialects()) {
            const TemplateSwitch& thinks = dialect->thinks;
            const auto with = [&](bool on) {
                return render({chat_message("user")}, {{thinks.variable, thinks.value(on)}});
            };
            if (!thinks.variable.empty() && with(true) != with(false)) {
                traits_.thinking_switch = &thinks;
                return;
            }
        }
    }

    Rendering render_effort(std::string_view effort) {
        Json variables = {{"reasoning_effort", effort}};
        if (const TemplateSwitch* thinks = traits_.thinking_switch) {
            variables[std::string(thinks->variable)] = thinks->value(true);
        }
        return render({chat_message("user")}, std::move(variables));
    }

    bool quotes(std::string_view word) const {
        const std::string source = ascii_lower_case(template_.source());
        return has_text(source, fmt::format("'{}'", word)) ||
               has_text(source, fmt::format("\"{}\"", word));
    }

    /// An effort that the template does not know is rounded up. But where an unknown one has a
    /// prompt of its own, that prompt is the lowest level.
    void find_efforts() {
        const Dialect::Names listed = find_dialect(template_.source()).efforts;
        const Rendering unknown = render_effort(kTracer);
        bool has_unnamed_level = unknown.has_value() && listed.empty();
        bool reads_effort = false;
        std::vector<std::size_t> known;
        for (std::size_t level = 0; level < kEfforts.size(); ++level) {
            const Rendering text = render_effort(kEfforts[level]);
            reads_effort = reads_effort || text != unknown;
            const bool is_known = listed.empty()
                                      ? text != unknown || quotes(kEfforts[level])
                                      : std::ranges::count(split_list(listed), kEfforts[level]) > 0;
            if (text && is_known) {
                known.push_back(level);
                has_unnamed_level = has_unnamed_level && text != unknown;
            }
        }
        if (!reads_effort || known.empty()) {
            return;
        }
        for (std::size_t level = 0; level < kEfforts.size(); ++level) {
            const auto above = std::ranges::lower_bound(known, level);
            const std::size_t nearest = above == known.end() ? known.back() : *above;
            const bool unnamed = has_unnamed_level && level < known.front();
            traits_.efforts.emplace(kEfforts[level], kEfforts[unnamed ? level : nearest]);
        }
    }

    const ChatTemplate& template_;
    TemplateTraits traits_;
};

}  // namespace

TemplateTraits probe_template(const ChatTemplate& chat_template) {
    return Prober(chat_template).run();
}

}  // namespace halfbyte
