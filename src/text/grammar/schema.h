#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/constant.h"
#include "text/grammar/count.h"
#include "text/grammar/language.h"
#include "text/grammar/numerals.h"
#include "text/grammar/output_rules.h"

namespace halfbyte::grammar {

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
    std::vector<const Language*> formats;  // each may lack some strings that a validator takes
    Count length;

    std::vector<const Schema*> prefix_items;
    const Schema* items = nullptr;
    Count item_count;
    bool unique_items = false;

    std::vector<std::pair<std::string, const Schema*>> properties;
    std::vector<std::pair<const Language*, const Schema*>> pattern_properties;
    bool declares_properties = false;  // it has either of the two
    const Schema* additional_properties = nullptr;
    const Schema* property_names = nullptr;
    std::vector<std::string> required;
    Count property_count;

    std::vector<const Schema*> all_of;  // `$ref` too
    std::vector<const Schema*> any_of;
    std::vector<const Schema*> one_of;
    std::vector<const Schema*> none_of;  // `not`

    /// Its draft ignores what stands beside a `$ref`, so a value cannot fail by breaking that.
    const Schema* stands_for = nullptr;

    /// It says nothing but that the value must satisfy `all_of[0]`, as a plain `$ref` does.
    bool is_alias = false;

    /// The keyword for which it was made, if it is not in the document.
    std::string_view made_for;
};

/// With its place in a deque, in a map and in the lists of others.
inline constexpr std::size_t kSchemaBytes = sizeof(Schema) + 2 * kAroundEntry;

/// A format of JSON Schema. All strings that match its pattern are valid.
struct Format {
    std::string pattern;
    int longest = Count::kUnlimited;
};

/// Null if it is not known.
const Format* find_format(std::string_view name);

/// What the regexes of `pattern` and `format` find. Documents often repeat their own and each
/// other's.
using Patterns = std::map<std::string, Language>;

/// A JSON schema with all that it refers to.
class SchemaDocument {
public:
    /// `name` begins its errors: "the schema". Unless `strict`, a keyword that cannot be enforced
    /// is passed over. `patterns` must outlive it.
    SchemaDocument(std::string_view text, std::string name, bool strict,
                   const GrammarLimits& limits, Patterns& patterns, CompileMeter& meter);

    /// For an object of one property, a string in the language.
    SchemaDocument(const std::string& property, Language language, std::string name);

    SchemaDocument(const SchemaDocument&) = delete;
    SchemaDocument& operator=(const SchemaDocument&) = delete;

    const Schema& root() const { return schemas_.front(); }
    const std::string& name() const { return name_; }

    bool is_strict() const { return strict_; }

    /// Throws if the document is strict.
    void cannot_enforce(const Schema& schema, std::string_view keyword,
                        std::string_view reason = {}) const;

private:
    class Reader;

    std::string name_;
    bool strict_;
    std::deque<Schema> schemas_;
    std::optional<Language> language_;
};

}  // namespace halfbyte::grammar
