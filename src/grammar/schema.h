#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/count.h"
#include "grammar/language.h"
#include "grammar/numerals.h"
#include "grammar/output_rules.h"

namespace halfbyte::grammar {

/// A set of JSON types. A "number" is an integer or a fraction.
using Types = unsigned;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

/// A value of `enum` or `const`.
struct Constant {
    Types type = 0;
    std::string json;
    std::string identity;  // equal where JSON Schema holds the values equal
    std::string text;      // of a string
    double number = 0;
};

/// One object of a schema document, its keywords checked. A null subschema was not given.
struct Schema {
    /// Such as "#/properties/age". It is put together only for an error, since one long name may
    /// lie above any number of schemas.
    std::string place() const { return parent ? parent->place() + path : path; }

    const Schema* parent = nullptr;
    std::string path;  // from the parent

    Types types = kAnyType;
    Types described = 0;  // the types that its keywords speak of
    std::vector<std::vector<Constant>> enums;

    NumberRules numbers;

    std::vector<const Language*> patterns;
    Count length;

    std::vector<const Schema*> prefix_items;
    const Schema* items = nullptr;
    Count item_count;
    bool unique_items = false;

    std::vector<std::pair<std::string, const Schema*>> properties;
    std::vector<std::pair<const Language*, const Schema*>> pattern_properties;
    bool declares_properties = false;  // it has either of the two, perhaps empty
    const Schema* additional_properties = nullptr;
    const Schema* property_names = nullptr;
    std::vector<std::string> required;
    Count property_count;

    std::vector<const Schema*> all_of;  // `$ref` too
    std::vector<const Schema*> any_of;
    std::vector<const Schema*> one_of;
};

/// A JSON schema with all that it refers to.
class SchemaDocument {
public:
    /// `name` begins its errors: "the schema". Unless `strict`, a keyword that cannot be enforced
    /// is passed over.
    SchemaDocument(std::string_view text, std::string name, bool strict,
                   const GrammarLimits& limits, const Deadline& deadline);
    SchemaDocument(const SchemaDocument&) = delete;
    SchemaDocument& operator=(const SchemaDocument&) = delete;

    const Schema& root() const { return schemas_.front(); }
    const std::string& name() const { return name_; }

    /// Throws if the document is strict.
    void cannot_enforce(const Schema& schema, std::string_view keyword,
                        std::string_view reason = {}) const;

private:
    class Reader;

    std::string name_;
    bool strict_;
    std::deque<Schema> schemas_;
    std::map<std::string, Language> languages_;
};

}  // namespace halfbyte::grammar
