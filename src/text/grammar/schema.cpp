#include "text/grammar/schema.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/json_weight.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "text/grammar/regex.h"

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kMostMembers = 10'000;  // following a $ref searches them one by one
constexpr int kLargestDivisor = 1000;
constexpr double kLargestExactInteger = 0x1p53;

// For each value of a document: in the parsed tree, and in a schema's lists.
constexpr std::size_t kParsedValueBytes = 144;
constexpr std::size_t kListedValueBytes = 64;

// With what is kept about it while its rules are made.
constexpr std::size_t kDocumentBytes = 8 << 10;

/// Keywords that assert something. Those that no draft knows are annotations.
const std::set<std::string_view> kUnenforceable = {"contains", "$dynamicRef", "$recursiveRef",
                                                   "unevaluatedItems", "unevaluatedProperties"};
const std::set<std::string_view> kOnlyInDraft3 = {"extends", "disallow", "divisibleBy"};

/// A fault that is no one keyword's, and is never passed over.
class TooDeep : public Error {
public:
    using Error::Error;
};

const std::string& text_of(const Json& value) {
    if (!value.is_string()) {
        fail("it must be a string");
    }
    return value.get_ref<const std::string&>();
}

const Json::array_t& list_of(const Json& value) {
    if (!value.is_array()) {
        fail("it must be an array");
    }
    return value.get_ref<const Json::array_t&>();
}

const Json::object_t& members_of(const Json& value) {
    if (!value.is_object()) {
        fail("it must be an object");
    }
    return value.get_ref<const Json::object_t&>();
}

int count_of(const Json& value) {
    if (!is_whole(value) || value.get<double>() < 0) {
        fail("it must be a whole number that is not negative");
    }
    return static_cast<int>(std::min<double>(value.get<double>(), Count::kUnlimited));
}

NumberBound bound_of(const Json& value, bool is_upper, bool exclusive) {
    if (!value.is_number()) {
        fail("it must be a number");
    }
    const auto number = value.get<double>();
    const bool large = value.is_number_integer() && std::abs(number) >= kLargestExactInteger;
    return {number, large ? value.dump() : "", is_upper, exclusive};
}

std::string percent_decoded(std::string_view text) {
    std::string decoded;
    for (std::size_t i = 0; i < text.size(); ++i) {
        unsigned char byte = text[i];
        if (byte == '%' && i + 2 < text.size()) {
            const char* end = text.begin() + i + 3;
            unsigned char code = 0;
            if (std::from_chars(end - 2, end, code, 16).ptr == end) {
                byte = code;
                i += 2;
            }
        }
        decoded += static_cast<char>(byte);
    }
    return decoded;
}

bool only_refers(const Schema& schema) {
    return schema.all_of.size() == 1 && schema.types == kAnyType && schema.described == 0 &&
           schema.enums.empty() && schema.any_of.empty() && schema.one_of.empty() &&
           schema.none_of.empty();
}

std::string path_to(const std::string& key) {
    return (Json::json_pointer() / key).to_string();
}

/// A schema lies two levels below its parent, and constants and annotations need some more.
int json_depth_for(const GrammarLimits& limits) {
    return 2 * limits.schema_depth + 63;
}

Json parse_schema(std::string_view text, const std::string& name, const GrammarLimits& limits) {
    try {
        return parse_json(text, {.max_depth = json_depth_for(limits), .max_members = kMostMembers});
    } catch (const JsonError& error) {
        if (error.kind == JsonError::Kind::depth) {
            fail("{} is nested deeper than the limit of {} (--max-schema-depth)", name,
                 limits.schema_depth);
        }
        // The parser's own words for a wrong syntax would quote the request.
        fail("{} {}", name,
             error.kind == JsonError::Kind::members ? error.what() : "is not valid JSON");
    }
}

}  // namespace

class SchemaDocument::Reader {
public:
    Reader(SchemaDocument& document, const Json& root, int deepest, Patterns& patterns,
           CompileMeter& meter)
        : document_(document), root_(root), deepest_(deepest), patterns_(patterns), meter_(meter) {
        const auto draft = root.find("$schema");
        draft_ = draft != root.end() && draft->is_string() ? draft->get<std::string>() : "";
    }

    /// Works through a queue, since a chain of references may be of any length.
    void read_all() {
        schema_at(root_, {.path = "#"}, 1);
        for (; !queue_.empty(); queue_.pop_front()) {
            read(queue_.front());
        }
    }

private:
    struct Source {
        const Json& json;
        Schema& schema;
        int depth;
    };

    struct Keyword {
        const Source& source;
        const std::string& name;
        const Json& value;
    };

    /// `blank` has only its place.
    const Schema* schema_at(const Json& json, Schema blank, int depth) {
        meter_.time.check();
        if (!json.is_object() && !json.is_boolean()) {
            fail("{} must be an object or a boolean",
                 blank.path == "#" ? document_.name_ : blank.place());
        }
        if (depth > deepest_) {
            throw TooDeep(
                fmt::format("{} is nested deeper than the limit of {} (--max-schema-depth), at {}",
                            document_.name_, deepest_, blank.place()));
        }
        const auto [known, added] = known_.try_emplace(&json);
        if (added) {
            meter_.keep(kSchemaBytes + blank.path.capacity());
            Schema& schema = document_.schemas_.emplace_back(std::move(blank));
            known->second = &schema;
            queue_.push_back({json, schema, depth});
        }
        return known->second;
    }

    /// A blank schema, for a keyword that is put in terms of others.
    Schema& made(const Schema& parent, std::string_view keyword) {
        meter_.keep(kSchemaBytes);
        return document_.schemas_.emplace_back(Schema{.parent = &parent, .made_for = keyword});
    }

    const Schema* subschema(const Keyword& keyword) {
        return schema_at(keyword.value, {&keyword.source.schema, path_to(keyword.name)},
                         keyword.source.depth + 1);
    }

    const Schema* subschema(const Keyword& keyword, const std::string& key, const Json& json) {
        return schema_at(json, {&keyword.source.schema, path_to(keyword.name) + path_to(key)},
                         keyword.source.depth + 1);
    }

    std::vector<const Schema*> subschemas(const Keyword& keyword) {
        std::vector<const Schema*> schemas;
        for (const Json& json : list_of(keyword.value)) {
            schemas.push_back(subschema(keyword, std::to_string(schemas.size()), json));
        }
        return schemas;
    }

    const Schema* referred_to(const std::string& reference) {
        if (reference != "#" && !reference.starts_with("#/")) {
            fail("only a pointer into the schema itself can be followed, such as #/$defs/name");
        }
        const Json* target = nullptr;
        try {
            target = &root_.at(Json::json_pointer(percent_decoded(reference.substr(1))));
        } catch (const Json::exception&) {
            fail("{} does not exist", reference);
        }
        return schema_at(*target, {.path = reference}, 1);
    }

    const Language* pattern(const std::string& regex) {
        auto found = patterns_.find(regex);
        if (found == patterns_.end()) {
            found = patterns_.emplace(regex, containing_match(regex, meter_)).first;
            meter_.keep(regex.size() + found->second.bytes());
        }
        return &found->second;
    }

    Constant constant(const Json& value) {
        Constant made = constant_of(value);
        meter_.keep(kAroundEntry + made.json.capacity() + made.identity.capacity() +
                    made.text.capacity());
        return made;
    }

    void read(const Source& source) {
        if (source.json.is_boolean()) {
            source.schema.types = source.json.get<bool>() ? kAnyType : 0;
            return;
        }
        bool is_read = true;
        for (const auto& [name, value] : members_of(source.json)) {
            meter_.time.check();
            try {
                read(Keyword{source, name, value}, source.schema);
            } catch (const TooDeep&) {
                throw;
            } catch (const Error& error) {
                if (is_from_meter(error)) {
                    throw;
                }
                document_.cannot_enforce(source.schema, name, error.what());
                is_read = false;
            }
        }
        source.schema.is_alias = is_read && only_refers(source.schema);
    }

    void read(const Keyword& keyword, Schema& schema) {
        if (kUnenforceable.contains(keyword.name) ||
            (kOnlyInDraft3.contains(keyword.name) && is_draft("draft-03"))) {
            fail("");
        }
        read_general(keyword, schema);
        schema.described |= read_for_numbers(keyword, schema.numbers) ? kNumber : 0;
        schema.described |= read_for_strings(keyword, schema) ? kString : 0;
        schema.described |= read_for_arrays(keyword, schema) ? kArray : 0;
        schema.described |= read_for_objects(keyword, schema) ? kObject : 0;
    }

    void read_general(const Keyword& keyword, Schema& schema) {
        const auto& [source, name, value] = keyword;
        if (name == "type") {
            Types types = value.is_array() ? 0 : type_named(value);
            for (std::size_t i = 0; value.is_array() && i < value.size(); ++i) {
                types |= type_named(value[i]);
            }
            schema.types &= types;
        } else if (name == "const") {
            schema.enums.push_back({constant(value)});
        } else if (name == "enum") {
            std::vector<Constant> constants;
            meter_.keep(list_of(value).size() * sizeof(Constant));
            constants.reserve(value.size());
            for (const Json& listed : value) {
                constants.push_back(constant(listed));
            }
            schema.enums.push_back(std::move(constants));
        } else if (name == "$ref") {
            schema.all_of.push_back(referred_to(text_of(value)));
            schema.stands_for = is_draft("draft-0") ? schema.all_of.back() : nullptr;
        } else if (name == "allOf") {
            std::ranges::copy(subschemas(keyword), std::back_inserter(schema.all_of));
        } else if (name == "anyOf" || name == "oneOf") {
            (name == "anyOf" ? schema.any_of : schema.one_of) = subschemas(keyword);
            schema.types &= value.empty() ? 0 : kAnyType;
        } else if (name == "not" && (value == true || value == Json::object())) {
            schema.types = 0;  // It is how zod writes a value that is absent.
        } else if (name == "not") {
            schema.none_of.push_back(subschema(keyword));
        } else if (name == "if") {
            read_if(keyword, schema);
        }
    }

    /// No value may meet the condition and fail `then`, or fail both it and `else`.
    void read_if(const Keyword& keyword, Schema& schema) {
        const Schema* condition = subschema(keyword);
        for (const auto& [name, value] : members_of(keyword.source.json)) {
            if (name != "then" && name != "else") {
                continue;
            }
            const Schema* consequence = subschema({keyword.source, name, value});
            Schema& broken = made(schema, "if");
            if (name == "then") {
                // With the condition in it, this way rules out other conditions at once.
                Schema& both = made(schema, "if");
                both.all_of = {condition, consequence};
                broken.all_of = {condition};
                broken.none_of = {&both};
            } else {
                broken.none_of = {condition, consequence};
            }
            schema.none_of.push_back(&broken);
        }
    }

    /// No object may have the property and fail what depends on it.
    void read_dependency(const Keyword& keyword, const std::string& key, const Json& json,
                         Schema& schema) {
        Schema& broken = made(schema, "dependencies");
        broken.types = kObject;
        broken.required = {key};
        if (json.is_array() || json.is_string()) {
            Schema& needed = made(schema, "dependencies");
            std::ranges::transform(json, std::back_inserter(needed.required), text_of);
            needed.described = kObject;
            broken.none_of = {&needed};
        } else {
            broken.none_of = {subschema(keyword, key, json)};
        }
        schema.none_of.push_back(&broken);
    }

    bool is_draft(std::string_view name) const { return draft_.find(name) != std::string::npos; }

    // Each of these returns whether the keyword is one for its type.

    static bool read_for_numbers(const Keyword& keyword, NumberRules& numbers) {
        const auto& [source, name, value] = keyword;
        if (name == "minimum" || name == "maximum") {
            // Draft 4 marks a bound as exclusive with a flag beside it.
            const bool is_upper = name == "maximum";
            const auto flag = source.json.find(is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
            numbers.bounds.push_back(
                bound_of(value, is_upper, flag != source.json.end() && *flag == true));
        } else if (name == "exclusiveMinimum" || name == "exclusiveMaximum") {
            if (!value.is_boolean()) {
                numbers.bounds.push_back(bound_of(value, name == "exclusiveMaximum", true));
            }
        } else if (name == "multipleOf") {
            if (!is_whole(value) || value < 1 || value > kLargestDivisor) {
                fail("it must be a whole number from 1 to {}", kLargestDivisor);
            }
            numbers.divisors.push_back(value.get<int>());
        } else {
            return false;
        }
        return true;
    }

    static bool read_count(const Keyword& keyword, std::string_view unit, Count& count) {
        if (keyword.name == std::string("min").append(unit)) {
            count.least = count_of(keyword.value);
        } else if (keyword.name == std::string("max").append(unit)) {
            count.most =
                std::min(count.most, count_of(keyword.value));  // a format may limit it too
        } else {
            return false;
        }
        return true;
    }

    bool read_for_strings(const Keyword& keyword, Schema& schema) {
        const auto& [source, name, value] = keyword;
        if (name == "pattern") {
            schema.patterns.push_back(pattern(text_of(value)));
        } else if (const Format* format =
                       name == "format" ? find_format(text_of(value)) : nullptr) {
            // One that is not known is an annotation.
            schema.formats.push_back(pattern(format->pattern));
            schema.length.most = std::min(schema.length.most, format->longest);
        } else {
            return read_count(keyword, "Length", schema.length);
        }
        return true;
    }

    bool read_for_arrays(const Keyword& keyword, Schema& schema) {
        const auto& [source, name, value] = keyword;
        if (name == "prefixItems" || (name == "items" && value.is_array())) {
            schema.prefix_items = subschemas(keyword);
        } else if (name == "items" ||
                   (name == "additionalItems" && source.json.value("items", Json()).is_array())) {
            schema.items = subschema(keyword);
        } else if (name == "uniqueItems") {
            schema.unique_items = value != false;
        } else {
            return read_count(keyword, "Items", schema.item_count);
        }
        return true;
    }

    bool read_for_objects(const Keyword& keyword, Schema& schema) {
        const auto& [source, name, value] = keyword;
        // Below the root, an empty list is how a map of any names is often declared.
        schema.declares_properties |= (name == "properties" || name == "patternProperties") &&
                                      (!value.empty() || !schema.parent);
        if (name == "properties") {
            for (const auto& [key, json] : members_of(value)) {
                schema.properties.emplace_back(key, subschema(keyword, key, json));
            }
        } else if (name == "patternProperties") {
            for (const auto& [regex, json] : members_of(value)) {
                schema.pattern_properties.emplace_back(pattern(regex),
                                                       subschema(keyword, regex, json));
            }
        } else if (name == "additionalProperties") {
            schema.additional_properties = subschema(keyword);
        } else if (name == "propertyNames") {
            schema.property_names = subschema(keyword);
        } else if (is_among(name, {"dependencies", "dependentRequired", "dependentSchemas"})) {
            for (const auto& [key, json] : members_of(value)) {
                read_dependency(keyword, key, json, schema);
            }
        } else if (name == "required") {
            std::ranges::transform(list_of(value), std::back_inserter(schema.required), text_of);
        } else {
            return read_count(keyword, "Properties", schema.property_count);
        }
        return true;
    }

    SchemaDocument& document_;
    const Json& root_;
    std::string draft_;
    int deepest_;
    Patterns& patterns_;
    CompileMeter& meter_;
    std::map<const Json*, const Schema*> known_;
    std::deque<Source> queue_;
};

SchemaDocument::SchemaDocument(std::string_view text, std::string name, bool strict,
                               const GrammarLimits& limits, Patterns& patterns, CompileMeter& meter)
    : name_(std::move(name)), strict_(strict) {
    check_size(text, name_, limits);
    const std::size_t values = 1 + weigh_json_text(text, json_depth_for(limits), {}).values;
    meter.keep(kDocumentBytes + 2 * text.size() + values * kListedValueBytes);
    const Held tree(meter.memory, 4 * text.size() + values * kParsedValueBytes);
    const Json root = parse_schema(text, name_, limits);
    Reader(*this, root, limits.schema_depth, patterns, meter).read_all();
}

SchemaDocument::SchemaDocument(const std::string& property, Language language, std::string name)
    : name_(std::move(name)), strict_(true) {
    Schema& object = schemas_.emplace_back(
        Schema{.path = "#", .types = kObject, .declares_properties = true, .required = {property}});
    Schema& text = schemas_.emplace_back(Schema{.parent = &object, .types = kString});
    text.patterns = {&language_.emplace(std::move(language))};
    object.properties = {{property, &text}};
}

void SchemaDocument::cannot_enforce(const Schema& schema, std::string_view keyword,
                                    std::string_view reason) const {
    if (strict_) {
        fail("the keyword '{}' at {} of {} cannot be enforced{}{}", keyword, schema.place(), name_,
             reason.empty() ? "" : ": ", reason);
    }
}

}  // namespace halfbyte::grammar
