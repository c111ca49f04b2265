#include "text/grammar/violations.h"

#include <algorithm>
#include <set>

namespace halfbyte::grammar {
namespace {

// Each violation of a tuple lists the items before its own.
constexpr std::size_t kLastWrongItem = 64;

const Schema kAnything;
const Schema kNothing{.types = 0};

}  // namespace

std::vector<Violation> Violations::of(const Schema& schema, const Shape& shape) {
    if (own_.try_emplace(&schema).second) {
        add_own(schema);
    }
    std::vector<Violation> found = own_.at(&schema);

    // The shape's properties may fall under the schema's patterns, or be additional to it.
    if (schema.additional_properties || !schema.pattern_properties.empty()) {
        for (const std::string& name : shape.property_names(meter_)) {
            for (const Schema* value : Shape{{&schema}}.property(name, meter_)) {
                found.push_back(with_wrong(name, *value));
            }
        }
    }
    for (const auto& [name, value] : schema.properties) {
        found.push_back(with_wrong(name, *value));
    }
    return found;
}

bool Violations::are_complete(const Schema& schema) {
    const auto has_structures = [](const std::vector<Constant>& listed) {
        return std::ranges::any_of(
            listed, [](const Constant& one) { return (one.type & (kArray | kObject)) != 0; });
    };
    return schema.formats.empty() && schema.numbers.divisors.empty() && !schema.unique_items &&
           !schema.items && !schema.property_names && schema.pattern_properties.empty() &&
           !schema.additional_properties && schema.one_of.empty() &&
           schema.prefix_items.size() <= kLastWrongItem &&
           std::ranges::none_of(schema.enums, has_structures);
}

Schema& Violations::make(const Schema& owner, Types types) {
    meter_.keep(kSchemaBytes + kAroundEntry);
    return schemas_.emplace_back(Schema{.parent = &owner, .types = types, .made_for = "not"});
}

Schema& Violations::add(const Schema& owner, Types types) {
    Schema& schema = make(owner, types);
    own_.at(&owner).push_back({&schema});
    return schema;
}

const Schema* Violations::of_types(const Schema& owner, Types types) {
    const Schema*& known = typed_[{&owner, types}];
    return known = known ? known : &make(owner, types);
}

const Schema* Violations::opposite(const Schema& schema) {
    const Schema*& known = opposites_[&schema];
    if (!known) {
        Schema& made = make(schema, kAnyType);
        made.none_of = {&schema};
        known = &made;
    }
    return known;
}

const Schema* Violations::lacking(const Schema& owner, const std::string& property) {
    const Schema*& known = lacking_[{&owner, property}];
    if (!known) {
        Schema& made = make(owner, kObject);
        made.described = kObject;
        meter_.keep(2 * property.size());
        made.properties = {{property, &kNothing}};
        known = &made;
    }
    return known;
}

Violation Violations::with_wrong(const std::string& property, const Schema& schema) {
    const Schema*& known = wrong_[{&schema, property}];
    if (!known) {
        Schema& made = make(schema, kObject);
        made.described = kObject;
        meter_.keep(3 * property.size() + kAroundEntry);
        made.properties = {{property, opposite(schema)}};
        made.required = {property};
        known = &made;
    }
    return {known, known->required.data()};
}

const Language* Violations::outside(const Language& language) {
    const Language& others = languages_.emplace_back(language.complement(meter_));
    meter_.keep(others.bytes());
    return &others;
}

void Violations::add_own(const Schema& schema) {
    add(schema, kAnyType & ~schema.types);
    for (const std::vector<Constant>& listed : schema.enums) {
        add_unlisted(schema, listed);
    }
    for (const NumberBound& bound : schema.numbers.bounds) {
        add(schema, kNumber).numbers.bounds = {
            {bound.value, bound.exact, !bound.is_upper, !bound.exclusive}};
    }
    for (const Language* pattern : schema.patterns) {
        add(schema, kString).patterns = {outside(*pattern)};
    }

    add_counts(schema, kString, &Schema::length);
    add_counts(schema, kArray, &Schema::item_count);
    add_counts(schema, kObject, &Schema::property_count);

    for (std::size_t index = 0; index < schema.prefix_items.size(); ++index) {
        add_wrong_item(schema, index, *schema.prefix_items[index]);
    }
    if (schema.items) {
        add_wrong_item(schema, schema.prefix_items.size(), *schema.items);
    }
    for (const std::string& name : schema.required) {
        own_.at(&schema).push_back({lacking(schema, name)});
    }

    for (const Schemas* branches : {&schema.any_of, &schema.one_of}) {
        if (!branches->empty()) {
            add(schema, kAnyType).none_of = *branches;
        }
    }
    for (const Schema* excluded : schema.none_of) {
        own_.at(&schema).push_back({excluded});
    }
}

void Violations::add_unlisted(const Schema& owner, const std::vector<Constant>& listed) {
    Types types = 0;
    std::vector<std::string> texts;
    std::set<double> numbers;
    std::set<std::string> truths = {"false", "true"};
    for (const Constant& constant : listed) {
        types |= (constant.type & kNumber) != 0 ? kNumber : constant.type;
        truths.erase(constant.json);
        if (constant.type == kString) {
            texts.push_back(constant.text);
        } else if ((constant.type & kNumber) != 0) {
            numbers.insert(constant.number);
        }
    }

    add(owner, kAnyType & ~types);
    if (truths.size() == 1) {
        const std::string& truth = *truths.begin();
        add(owner, kBoolean).enums = {{{.type = kBoolean, .json = truth, .identity = truth}}};
    }
    if (!texts.empty()) {
        add(owner, kString).patterns = {outside(Language::one_of(texts, meter_))};
    }

    // The gaps between the numbers, and on either side of them.
    std::vector<NumberBound> gap;
    for (const double number : numbers) {
        gap.push_back({.value = number, .is_upper = true, .exclusive = true});
        add(owner, kNumber).numbers.bounds = gap;
        gap = {{.value = number, .exclusive = true}};
    }
    if (!gap.empty()) {
        add(owner, kNumber).numbers.bounds = gap;
    }
}

void Violations::add_counts(const Schema& owner, Types types, Count Schema::* which) {
    // A grammar needs a table for a least count, and names that are not declared could be repeated.
    const int longest = types == kObject ? 0 : 1000;

    const Count count = owner.*which;
    const auto add_count = [&](Count other) {
        Schema& made = add(owner, types);
        made.described = types;
        made.*which = other;
    };
    if (count.least > 0) {
        add_count({.most = count.least - 1});
    }
    if (count.most <= longest) {
        add_count({.least = count.most + 1});
    }
}

void Violations::add_wrong_item(const Schema& owner, std::size_t index, const Schema& item) {
    if (index > kLastWrongItem) {
        return;
    }
    Schema& made = add(owner, kArray);
    made.described = kArray;
    meter_.keep(2 * index * sizeof(const Schema*));
    made.prefix_items.assign(index, &kAnything);
    made.prefix_items.push_back(opposite(item));
    made.item_count.least = static_cast<int>(index) + 1;
}

}  // namespace halfbyte::grammar
