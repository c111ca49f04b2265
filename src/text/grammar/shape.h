#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema.h"

namespace halfbyte::grammar {

/// Schemas that a value must satisfy all at once. With none, any value does.
using Schemas = std::vector<const Schema*>;

inline constexpr std::size_t kMostKeyClasses = 256;

/// The names that match just these of an object's `patternProperties`.
struct KeyClass {
    std::size_t bytes() const { return names.bytes() + matched.size() * kAroundEntry; }

    Language names;
    std::set<const Language*> matched;
};

/// One way to satisfy some schemas: references are followed and a branch of each choice is taken,
/// so that only the parts' own keywords are left to obey.
struct Shape {
    Schemas parts;
    Schemas excluded;  // what it has yet to be kept from satisfying, while it is being found

    /// Exclusions were passed over, and with them any properties that they would have declared.
    bool is_unsettled = false;

    /// With its place in a list that grows.
    std::size_t bytes() const {
        return 2 * (sizeof(Shape) + kAroundBlock) +
               (parts.capacity() + excluded.capacity()) * sizeof(const Schema*);
    }

    Types types() const;

    /// Where no type is stated, those that the keywords speak of, since they are what is meant.
    Types intended_types() const;

    Count count(Count Schema::* which) const;
    NumberRules numbers() const;
    std::vector<const Language*> patterns() const;

    /// The strings that its patterns and lists allow, of any length.
    Language strings(CompileMeter& meter) const;

    /// Whether it obeys every keyword but `enum`, `const` and those for arrays and objects.
    bool fits(const Constant& constant, CompileMeter& meter) const;

    /// If a part lists the values: those that every list holds and that fit.
    std::optional<std::vector<const Constant*>> constants(CompileMeter& meter) const;

    int prefix_length() const;
    Schemas item(int index) const;

    /// The declared properties in their order, then others that are required.
    std::vector<std::string> property_names(CompileMeter& meter) const;
    std::set<std::string_view> required(CompileMeter& meter) const;

    /// Where a schema declares properties and is silent on others, nobody wants them.
    bool invites_others(CompileMeter& meter) const;
    bool invites(const std::string& name, CompileMeter& meter) const;

    Schemas property(const std::string& name, CompileMeter& meter) const;

    /// The names of all other properties. Nothing if the classes are too many. They are counted in
    /// `held`.
    std::optional<std::vector<KeyClass>> undeclared_keys(CompileMeter& meter, Held& held) const;
    Schemas undeclared_property(const std::set<const Language*>& matched) const;
};

}  // namespace halfbyte::grammar
