#include "text/output/argument_types.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

namespace halfbyte {
namespace {

using Types = ArgumentTypes;

constexpr std::array<std::pair<std::string_view, unsigned>, 7> kTypeNames = {{
    {"string", Types::kString},
    {"integer", Types::kInteger},
    {"number", Types::kInteger | Types::kFraction},
    {"boolean", Types::kBoolean},
    {"null", Types::kNull},
    {"array", Types::kArray},
    {"object", Types::kObject},
}};

const Json* keyword(const Json& schema, std::string_view name) {
    const auto found = schema.find(name);
    return found == schema.end() ? nullptr : &*found;
}

unsigned bits_named(const Json& name) {
    for (const auto& [known, bits] : kTypeNames) {
        if (name.is_string() && name.get_ref<const std::string&>() == known) {
            return bits;
        }
    }
    return Types::kAny;
}

class TypeFinder {
public:
    explicit TypeFinder(const Json& root) : root_(root) {}

    Types find(std::string_view key) {
        const unsigned bits = walk(root_, key);
        return {bits == 0 ? Types::kAny : bits, std::move(named_strings_), declared_};
    }

private:
    using Key = std::optional<std::string_view>;

    /// It bounds the recursion, and the references that are looked up.
    static constexpr int kMaxVisits = 256;

    /// The types of the schema's member `key` or, without one, its own. 0 if it does not say.
    unsigned walk(const Json& schema, Key key) {
        if (!schema.is_object() || ++visits_ > kMaxVisits) {
            return 0;
        }
        // References may form a cycle, or all lead to one long list.
        const auto [known, is_new] = known_.try_emplace({&schema, key.has_value()}, 0);
        if (is_new) {
            known->second = walk_anew(schema, key);
        }
        return known->second;
    }

    unsigned walk_anew(const Json& schema, Key key) {
        unsigned bits = key ? of_member(schema, *key) : of_value(schema);
        const auto narrow = [&](unsigned other) {
            bits = (bits & other) != 0 ? bits & other : bits | other;
        };
        if (const Json* target = follow(keyword(schema, "$ref"))) {
            narrow(walk(*target, key));
        }
        for (const Json& branch : list(schema, "allOf")) {
            narrow(walk(branch, key));
        }
        narrow(of_any(list(schema, "anyOf"), key));
        narrow(of_any(list(schema, "oneOf"), key));

        const Json* nullable = keyword(schema, "nullable");
        return bits != 0 && !key && nullable != nullptr && *nullable == true ? bits | Types::kNull
                                                                             : bits;
    }

    unsigned of_any(const Json& branches, Key key) {
        unsigned bits = 0;
        for (const Json& branch : branches) {
            const unsigned own = walk(branch, key);
            bits |= own == 0 && !key ? Types::kAny : own;
        }
        return bits;
    }

    unsigned of_member(const Json& schema, std::string_view key) {
        const Json* properties = keyword(schema, "properties");
        const Json* member = properties == nullptr ? nullptr : keyword(*properties, key);
        declared_ = declared_ || member != nullptr;
        member = member == nullptr ? keyword(schema, "additionalProperties") : member;
        return member == nullptr ? 0 : walk(*member, std::nullopt);
    }

    unsigned of_value(const Json& schema) {
        unsigned bits = 0;
        if (const Json* constant = keyword(schema, "const")) {
            return of_constant(*constant);
        }
        for (const Json& constant : list(schema, "enum")) {
            bits |= of_constant(constant);
        }
        if (const Json* type = keyword(schema, "type"); type != nullptr && bits == 0) {
            for (const Json& name : *type) {  // a lone name iterates as a list of one
                bits |= bits_named(name);
            }
        }
        return bits;
    }

    unsigned of_constant(const Json& constant) {
        if (constant.is_string()) {
            named_strings_.push_back(constant.get<std::string>());
        }
        return type_bit(constant);
    }

    static const Json& list(const Json& schema, std::string_view name) {
        static const Json none = Json::array();
        const Json* found = keyword(schema, name);
        return found != nullptr && found->is_array() ? *found : none;
    }

    const Json* follow(const Json* reference) const {
        if (reference == nullptr || !reference->is_string()) {
            return nullptr;
        }
        const auto& target = reference->get_ref<const std::string&>();
        try {
            return target.starts_with('#') ? &root_.at(Json::json_pointer(target.substr(1)))
                                           : nullptr;
        } catch (const Json::exception&) {
            return nullptr;
        }
    }

    const Json& root_;
    int visits_ = 0;
    std::map<std::pair<const Json*, bool>, unsigned> known_;
    std::vector<std::string> named_strings_;
    bool declared_ = false;
};

}  // namespace

unsigned type_bit(const Json& value) {
    if (value.is_number()) {
        const auto number = value.get<double>();
        return number == std::floor(number) ? Types::kInteger : Types::kFraction;
    }
    return bits_named(value.type_name());
}

ArgumentTypes argument_types(const Json& parameters, std::string_view key) {
    return TypeFinder(parameters).find(key);
}

}  // namespace halfbyte
