#include "text/dialects/typescript_tools.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "text/dialects/messages.h"
#include "text/jinja/budget.h"
#include "text/jinja/conversions.h"
#include "text/jinja/json_reader.h"

namespace halfbyte {
namespace {

constexpr std::string_view kRootInterface = "parameters";

/// Null if there is none.
const Json& keyword(const Json& schema, const char* name) {
    static const Json null;
    const auto found = schema.find(name);
    return found == schema.end() ? null : *found;
}

/// As Python prints it, such as True or None.
std::string printed(const Json& value) {
    return value.is_string() ? value.get<std::string>() : jinja::repr(jinja::from_json(value));
}

/// The keywords that become a comment, in their order there.
std::vector<const char*> bounds_of(const Json& schema) {
    const std::string_view type = text_member(schema, "type");
    if (schema.contains("$ref") || schema.contains("anyOf") || schema.contains("enum")) {
        return {};
    }
    std::vector<const char*> bounds;
    if (type == "string") {
        bounds = {"maxLength", "minLength", "pattern"};
    } else if (type == "array") {
        bounds = {"maxItems", "minItems"};
    } else if (is_among(type, {"number", "integer"})) {
        bounds = {"maximum", "minimum"};
    }
    std::erase_if(bounds, [&](const char* bound) { return !schema.contains(bound); });
    return bounds;
}

/// Writes one function, with the interfaces that it refers to.
class Declaration {
public:
    explicit Declaration(std::string& out) : out_(out) {}

    /// False if the function has no such form.
    bool write(const Json& function) {
        const Json& parameters = keyword(function, "parameters");

        // A first pass finds the interfaces, which come before the function.
        const std::size_t start = out_.size();
        write_object(parameters, 0);
        const std::string arguments = out_.substr(start);
        out_.resize(start);

        const bool recurses = refers_to_root_;
        if (recurses) {
            add(fmt::format("interface {} ", kRootInterface));
            write_object(parameters, 0, false);
            add("\n");
        }
        const std::map interfaces = definitions_;
        for (const auto& [name, schema] : interfaces) {
            write_comment(text_member(*schema, "description"), 0);
            add(fmt::format("interface {} ", name));
            write_type(*schema, 0);
            add("\n");
        }
        write_comment(text_member(function, "description"), 0);
        add(fmt::format("type {} = (_: {}) => any;\n", text_member(function, "name"),
                        recurses ? kRootInterface : arguments));

        // An interface may have definitions of its own, which have not been written.
        return has_form_ && definitions_ == interfaces;
    }

private:
    void add(std::string_view text, int depth = 0) {
        jinja::check_size(out_.size() + 2 * depth + text.size());
        out_.append(2 * depth, ' ').append(text);
    }

    void write_comment(std::string_view text, int depth) {
        for (std::size_t start = 0; !text.empty() && start <= text.size();) {
            const std::string_view line = text.substr(start, text.find('\n', start) - start);
            add(line.empty() ? "\n" : fmt::format("// {}\n", line), line.empty() ? 0 : depth);
            start += line.size() + 1;
        }
    }

    void write_notes(const Json& schema, int depth) {
        write_comment(text_member(schema, "description"), depth);
        std::string bounds;
        for (const char* bound : bounds_of(schema)) {
            bounds += fmt::format("{}{}: {}", bounds.empty() ? "// " : ", ", bound,
                                  printed(schema[bound]));
        }
        if (!bounds.empty()) {
            add(bounds + "\n", depth);
        }
    }

    template <class Write>
    void write_union(const Json& choices, const Write& write_one) {
        has_form_ = has_form_ && choices.is_array();
        const char* separator = "";
        for (const Json& choice : choices) {
            add(std::exchange(separator, " | "));
            write_one(choice);
        }
    }

    void write_type(const Json& schema, int depth) {
        const Json& type = keyword(schema, "type");
        if (schema.is_boolean()) {
            add(schema == true ? "any" : "null");
        } else if (schema.contains("$ref")) {
            write_reference(text_member(schema, "$ref"));
        } else if (schema.contains("anyOf")) {
            write_union(schema["anyOf"], [&](const Json& one) { write_type(one, depth); });
        } else if (schema.contains("enum")) {
            write_union(schema["enum"], [&](const Json& one) {
                add(one.is_string() ? '"' + printed(one) + '"' : printed(one));
            });
        } else if (type.is_array()) {
            write_union(type, [&](const Json& one) {
                has_form_ = has_form_ && one.is_string();
                if (one.is_string()) {
                    write_type({{"type", one}}, depth);
                }
            });
        } else if (type == "object") {
            write_object(schema, depth);
        } else if (type == "array") {
            write_array(keyword(schema, "items"), depth);
        } else if (type.is_string()) {
            add(type == "integer" ? "number" : printed(type));
        } else {
            has_form_ = has_form_ && schema.is_object() && schema.empty();
            add("any");
        }
    }

    void write_reference(std::string_view target) {
        const std::string_view name = target.substr(target.rfind('/') + 1);
        refers_to_root_ = refers_to_root_ || target == "#";
        has_form_ = has_form_ && (target == "#" ||
                                  (target.starts_with("#/$defs/") && definitions_.contains(name)));
        add(target == "#" ? kRootInterface : name);
    }

    void write_array(const Json& item, int depth) {
        add("Array<");
        if (item.empty() || item == false) {
            add("any");
        } else if (text_member(item, "description").empty() && bounds_of(item).empty()) {
            write_type(item, depth);
        } else {
            add("\n");
            write_notes(item, depth + 1);
            add("", depth + 1);
            write_type(item, depth + 1);
            add("\n");
            add("", depth);
        }
        add(">");
    }

    /// By whether they are optional, and then by name.
    using Properties = std::map<std::pair<bool, std::string_view>, const Json*>;

    static Properties properties_of(const Json& schema) {
        std::set<std::string_view> required;
        for (const Json& name : keyword(schema, "required")) {
            if (name.is_string()) {
                required.insert(name.get_ref<const std::string&>());
            }
        }
        Properties sorted;
        if (const Json& properties = keyword(schema, "properties"); properties.is_object()) {
            for (const auto& [name, property] : properties.get_ref<const Json::object_t&>()) {
                sorted[{!required.contains(name), name}] = &property;
            }
        }
        return sorted;
    }

    void write_object(const Json& schema, int depth, bool with_others = true) {
        for (const char* other_form : {"$ref", "allOf", "anyOf", "oneOf"}) {
            has_form_ = has_form_ && !schema.contains(other_form);
        }
        if (const Json& definitions = keyword(schema, "$defs"); definitions.is_object()) {
            for (const auto& [name, definition] : definitions.get_ref<const Json::object_t&>()) {
                definitions_[name] = &definition;
            }
        }

        add("{");
        bool is_empty = true;
        const auto begin_member = [&] { add(std::exchange(is_empty, false) ? "\n" : ",\n"); };
        for (const auto& [key, property] : properties_of(schema)) {
            begin_member();
            write_notes(*property, depth + 1);
            if (const Json& value = keyword(*property, "default"); !value.is_null()) {
                add(fmt::format("// Default: {}\n",
                                value.is_boolean() ? printed(value) : python_json(value, true)),
                    depth + 1);
            }
            add(fmt::format("{}{}: ", key.second, key.first ? "?" : ""), depth + 1);
            write_type(*property, depth + 1);
        }
        if (const Json& others = keyword(schema, "additionalProperties");
            with_others && !others.is_null()) {
            begin_member();
            add("[k: string]: ", depth + 1);
            if (others == false) {
                add("never");
            } else {
                write_type(others, depth + 1);
            }
        }
        add(is_empty ? "" : "\n");
        add("}", is_empty ? 0 : depth);
    }

    std::string& out_;
    std::map<std::string_view, const Json*> definitions_;
    bool refers_to_root_ = false;
    bool has_form_ = true;
};

}  // namespace

std::optional<std::string> typescript_tools(const Json& tools) {
    std::string text = "# Tools\n\n## functions\nnamespace functions {\n";
    for (const Json& tool : tools) {
        if (!Declaration(text).write(tool.at("function"))) {
            return std::nullopt;
        }
    }
    return text + "}\n";
}

}  // namespace halfbyte
