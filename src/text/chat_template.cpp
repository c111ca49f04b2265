#include "text/chat_template.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "text/dialects/built_in_templates.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"
#include "text/template_traits.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

using jinja::Dict;
using jinja::Template;
using jinja::Value;

struct Templates {
    Template standard;
    std::optional<Template> tool_use;

    const Template& choose(bool with_tools) const {
        return with_tools && tool_use ? *tool_use : standard;
    }
};

/// A link that leads nowhere counts, so that reading it reports the damage.
bool is_present(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

/// Empty if there is no such file.
Json read_object(const fs::path& path) {
    Json json = is_present(path) ? read_json_file(path) : Json::object();
    if (!json.is_object()) {
        fail("{}: is not a JSON object", path.string());
    }
    return json;
}

Template read_template(const fs::path& path) {
    return {read_text_file(path), path.string()};
}

std::optional<Templates> from_jinja_files(const fs::path& folder) {
    const fs::path standard = folder / "chat_template.jinja";
    const fs::path tool_use = folder / "additional_chat_templates" / "tool_use.jinja";
    if (!is_present(standard)) {
        return std::nullopt;
    }
    return Templates{read_template(standard),
                     is_present(tool_use) ? std::optional(read_template(tool_use)) : std::nullopt};
}

/// `named` is a list of `{"name", "template"}` objects, or an object keyed by name.
std::optional<Template> find_named(const Json& named, const char* name, const fs::path& file) {
    const Json* source = named.contains(name) ? &named[name] : nullptr;
    for (const Json& entry : named) {
        if (entry.contains("name") && entry["name"] == name && entry.contains("template")) {
            source = &entry["template"];
        }
    }
    if (source == nullptr) {
        return std::nullopt;
    }
    if (!source->is_string()) {
        fail("{}: the chat_template named '{}' is not a string", file.string(), name);
    }
    return Template(source->get<std::string>(),
                    fmt::format("{}: chat_template '{}'", file.string(), name));
}

std::optional<Templates> from_config(const Json& config, const fs::path& file) {
    const auto field = config.find("chat_template");
    if (field == config.end() || field->is_null()) {
        return std::nullopt;
    }
    if (field->is_string()) {
        return Templates{{field->get<std::string>(), file.string() + ": chat_template"}};
    }
    auto standard = find_named(*field, "default", file);
    if (!standard) {
        fail("{}: chat_template is neither a string nor a list with one named 'default'",
             file.string());
    }
    return Templates{std::move(*standard), find_named(*field, "tool_use", file)};
}

std::optional<Templates> find_templates(const fs::path& folder, const Json& config) {
    if (auto found = from_jinja_files(folder)) {
        return found;
    }
    if (auto found = from_config(config, folder / "tokenizer_config.json")) {
        return found;
    }
    const fs::path file = folder / "chat_template.json";
    if (auto found = from_config(read_object(file), file)) {
        return found;
    }
    if (auto source = built_in_template(read_object(folder / "config.json"))) {
        log_warning(
            "The checkpoint has no chat template, so a built-in one is used. It explains tools in "
            "halfbyte's words and has no levels of effort; --chat-template gives another");
        return Templates{{std::move(*source), "the built-in chat template"}};
    }
    return std::nullopt;
}

/// A token is a string or an object with its `content`. A null withdraws an earlier one.
void add_token(Dict& variables, const std::string& name, const Json& token) {
    const Json& content = token.contains("content") ? token["content"] : token;
    if (content.is_string()) {
        variables.set(Value::string(name), jinja::from_json(content));
    } else if (content.is_null()) {
        variables.set(Value::string(name), Value::missing(Value::string(name)));
    }
}

void add_special_tokens(Dict& variables, const Json& config) {
    for (const auto& [name, value] : config.get_ref<const Json::object_t&>()) {
        if (name.ends_with("_token")) {
            add_token(variables, name, value);
        } else if (name == "extra_special_tokens" && value.is_object()) {
            for (const auto& [extra, token] : value.get_ref<const Json::object_t&>()) {
                add_token(variables, extra, token);
            }
        }
    }
}

Dict default_variables(const fs::path& folder, const Json& config) {
    Dict variables;
    add_special_tokens(variables, config);
    // transformers reads the older file only beside an older config, and then prefers it.
    if (!config.contains("added_tokens_decoder")) {
        add_special_tokens(variables, read_object(folder / "special_tokens_map.json"));
    }
    variables.set(Value::string("tools"), Value::none());
    variables.set(Value::string("documents"), Value::none());
    variables.set(Value::string("add_generation_prompt"), Value::boolean(false));
    return variables;
}

/// transformers leaves out a message's nulls, and gives its reasoning both of the names that
/// templates read.
Value normalized_message(const Value& message) {
    static const std::array names{Value::string("reasoning_content"), Value::string("thinking"),
                                  Value::string("reasoning")};
    if (!message.is(jinja::Kind::dict)) {
        return message;
    }
    const Dict& given = message.entries();
    const auto is_null = [](const Value& value) { return value.is(jinja::Kind::none); };
    const auto first = std::ranges::find_if(names, [&](const Value& name) {
        const Value* value = given.find(name);
        return value != nullptr && !is_null(*value);
    });
    const Value* reasoning = first == names.end() ? nullptr : given.find(*first);
    if (reasoning == nullptr && std::ranges::none_of(given, is_null, &Dict::Entry::value)) {
        return message;
    }

    Dict kept;
    kept.reserve(given.size() + 2);
    if (reasoning != nullptr) {
        kept.set(names[1], *reasoning);
    }
    for (const auto& [name, value] : given) {
        if (!is_null(value)) {
            kept.set(name, value);
        }
    }
    if (reasoning != nullptr) {
        kept.set(names[0], *reasoning);
    }
    return Value::dict(std::move(kept));
}

Value normalized_messages(const Value& messages) {
    std::vector<Value> list(messages.size());
    std::ranges::transform(messages.items(), list.begin(), normalized_message);
    return Value::list(std::move(list));
}

}  // namespace

struct ChatTemplate::State {
    Templates templates;
    Dict defaults;
    mutable std::once_flag probed;
    mutable TemplateTraits traits;
};

std::optional<ChatTemplate> ChatTemplate::load(const fs::path& folder,
                                               const fs::path& override_file) {
    const Json config = read_object(folder / "tokenizer_config.json");
    auto templates = override_file.empty() ? find_templates(folder, config)
                                           : Templates{read_template(override_file)};
    if (!templates) {
        return std::nullopt;
    }
    return ChatTemplate(std::shared_ptr<const State>(
        new State{std::move(*templates), default_variables(folder, config)}));
}

std::string ChatTemplate::render(const Json& variables) const {
    ensure(variables.is_object(), "a template's variables are an object");
    const Template& chosen =
        state_->templates.choose(variables.contains("tools") && !variables["tools"].is_null());

    Dict all = state_->defaults;
    try {
        const Value given = jinja::from_json(variables);
        for (const auto& [name, value] : given.entries()) {
            const bool is_chat = name.text() == "messages" && value.is(jinja::Kind::list);
            all.set(name, is_chat ? normalized_messages(value) : value);
        }
    } catch (const CutShort&) {
        throw;
    } catch (const Error& error) {
        fail("{}: cannot take its variables: {}", chosen.name(), error.what());
    }
    return chosen.render(all);
}

const TemplateTraits& ChatTemplate::traits() const {
    std::call_once(state_->probed, [this] { state_->traits = probe_template(*this); });
    return state_->traits;
}

const std::string& ChatTemplate::source(bool with_tools) const {
    return state_->templates.choose(with_tools).source();
}

}  // namespace halfbyte
