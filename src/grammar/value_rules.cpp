#include "grammar/value_rules.h"

#include <algorithm>
#include <utility>

#include "grammar/regex.h"
#include "text/output/markup.h"

namespace halfbyte::grammar {
namespace {

constexpr int kDeepestIndent = 32;
constexpr std::size_t kMostDistinctItems = 12;  // each subset of them is a node
constexpr std::size_t kMostKeyPatterns = 4;     // each subset of them is a rule

/// Nothing, a space, or a newline and an indent.
int add_gap_rule(Network& network) {
    const int rule = network.add_rule();
    const int end = network.skip(network.start(rule), network.end(rule));
    network.text(network.start(rule), " ", end);
    int indent = network.text(network.start(rule), "\n");
    for (int depth = 0; depth < kDeepestIndent; ++depth) {
        network.skip(indent, end);
        indent = network.text(indent, "\t", network.text(indent, " "));
    }
    network.skip(indent, end);
    return rule;
}

}  // namespace

int after_newlines(Network& network, int from, int most) {
    const int end = network.skip(from);
    for (int i = 0; i < most; ++i) {
        from = network.text(from, "\n");
        network.skip(from, end);
    }
    return end;
}

ValueRules::ValueRules(Network& network, Markers& markers, const Deadline& deadline)
    : network_(network), markers_(markers), deadline_(deadline), gap_(add_gap_rule(network)) {}

int ValueRules::add(const SchemaDocument& document, Form form) {
    document_ = &document;
    const int rule = value({&document.root()}, form);
    for (; !jobs_.empty(); jobs_.pop_front()) {
        fill(jobs_.front());
    }
    return rule;
}

/// The rule is filled later, so schemas may refer to themselves.
int ValueRules::value(Schemas schemas, Form form) {
    deadline_.check();
    const auto [entry, added] = values_.try_emplace({schemas, form});
    if (added) {
        entry->second = network_.add_rule();
        jobs_.push_back({std::move(schemas), form, entry->second});
    }
    return entry->second;
}

template <class Has>
void ValueRules::refuse(const Shape& shape, const Has& has, std::string_view keyword,
                        std::string_view reason) const {
    const auto part = std::ranges::find_if(shape.parts, [&](const Schema* s) { return has(*s); });
    if (part != shape.parts.end()) {
        document_->cannot_enforce(**part, keyword, reason);
    }
}

void ValueRules::fill(const Job& job) {
    const bool objects_only = job.form == Form::json_object || job.form == Form::tagged_object;

    for (const Shape& shape : shapes_of(job.schemas, *document_, deadline_)) {
        deadline_.check();
        if (const auto constants = shape.constants(deadline_)) {
            if (job.form != Form::tagged_object) {
                add_constants(shape, *constants, job);
                continue;
            }
            refuse(
                shape, [](const Schema& part) { return !part.enums.empty(); }, "enum",
                "it must stand on an argument, not on all of them");
        }

        const Types types = objects_only ? shape.types() & kObject : shape.intended_types();
        try {
            add_types(shape, types, job);
        } catch (const TooManyStates&) {
            fail("the keywords at {} of {} cannot be enforced together: they need too many states",
                 shape.parts.back()->place(), document_->name());
        }
    }
}

void ValueRules::add_types(const Shape& shape, Types types, const Job& job) {
    const int start = network_.start(job.rule);
    const int end = network_.end(job.rule);
    if ((types & kNull) != 0) {
        network_.text(start, "null", end);
    }
    if ((types & kBoolean) != 0) {
        network_.text(start, "true", end);
        network_.text(start, "false", end);
    }
    if ((types & kNumber) != 0) {
        network_.call(start, number(shape), end);
    }
    if ((types & kString) != 0) {
        network_.call(start, string(shape, job.form == Form::tagged_value), end);
    }
    if ((types & kArray) != 0) {
        network_.call(start, array(shape), end);
    }
    if ((types & kObject) != 0) {
        network_.call(start, object(shape, job.form == Form::tagged_object), end);
    }
}

void ValueRules::add_constants(const Shape& shape, const std::vector<const Constant*>& constants,
                               const Job& job) {
    for (const Constant* constant : constants) {
        refuse(
            shape,
            [&](const Schema& part) {
                return (part.described & constant->type & (kArray | kObject)) != 0;
            },
            "enum", "it lists arrays or objects beside other keywords for them");
        const bool raw = job.form == Form::tagged_value && constant->type == kString;
        if (job.form != Form::json_object || constant->type == kObject) {
            network_.text(network_.start(job.rule), raw ? constant->text : constant->json,
                          network_.end(job.rule));
        }
    }
}

int ValueRules::number(const Shape& shape) {
    const bool whole = (shape.types() & kFraction) == 0;
    const NumberRules rules = shape.numbers();
    std::string key = whole ? "integer" : "number";
    for (const NumberBound& bound : rules.bounds) {
        key +=
            fmt::format(" {} {} {} {}", bound.value, bound.exact, bound.is_upper, bound.exclusive);
    }
    for (const int divisor : rules.divisors) {
        key += fmt::format(" /{}", divisor);
    }

    const auto [entry, added] = numbers_.try_emplace(key);
    if (added) {
        entry->second =
            add_spelled(network_, numerals(rules, whole, deadline_), Spelling::raw, {}, deadline_);
    }
    return entry->second;
}

int ValueRules::string(const Shape& shape, bool tagged) {
    const Count length = shape.count(&Schema::length);
    const auto [entry, added] = strings_.try_emplace({shape.patterns(), length, tagged});
    if (added) {
        entry->second = spelled(shape.strings(deadline_), length, tagged, kValueClose);
    }
    return entry->second;
}

/// Nothing escapes the tag that closes a raw string, so the string must not hold it.
int ValueRules::spelled(const Language& language, Count length, bool tagged,
                        std::string_view closing) {
    if (!tagged) {
        return add_spelled(network_, language, Spelling::quoted, length, deadline_);
    }
    const Language unclosed = containing_match(closing, deadline_).complement();
    return add_spelled(network_, language.intersect(unclosed, deadline_), Spelling::raw, length,
                       deadline_);
}

int ValueRules::array(const Shape& shape) {
    const Count count = shape.count(&Schema::item_count);
    const auto wants_distinct = [](const Schema& part) { return part.unique_items; };
    if (count.most > 1 &&
        std::ranges::any_of(shape.parts, [&](const Schema* s) { return wants_distinct(*s); })) {
        if (const std::optional<int> rule = array_of_distinct(shape)) {
            return *rule;
        }
        refuse(shape, wants_distinct, "uniqueItems",
               fmt::format("the items must come from an enum of at most {}", kMostDistinctItems));
    }

    const int rule = network_.add_rule(count);
    const int open = network_.text(network_.start(rule), "[");
    const int close = network_.add_node(open);
    network_.text(close, "]", network_.end(rule));

    gap(open, close);
    int before = gap(open);
    const int prefix = shape.prefix_length();
    for (int index = 0; index <= prefix; ++index) {
        const int after =
            network_.call(network_.counted(before), value(shape.item(index), Form::json));
        gap(after, close);
        before = gap(network_.text(after, ","), index < prefix ? Network::kNew : before);
    }
    return rule;
}

std::optional<int> ValueRules::array_of_distinct(const Shape& shape) {
    if (shape.prefix_length() > 0) {
        return std::nullopt;
    }
    std::map<std::string_view, std::string_view> items;  // by identity
    for (const Shape& item : shapes_of(shape.item(0), *document_, deadline_)) {
        const auto constants = item.constants(deadline_);
        if (!constants) {
            return std::nullopt;
        }
        for (const Constant* constant : *constants) {
            if ((constant->type & (kArray | kObject)) != 0) {
                return std::nullopt;
            }
            items.emplace(constant->identity, constant->json);
        }
    }
    if (items.size() > kMostDistinctItems) {
        return std::nullopt;
    }

    const int rule = network_.add_rule(shape.count(&Schema::item_count));
    const int open = network_.text(network_.start(rule), "[");
    const int close = gap(open);
    network_.text(close, "]", network_.end(rule));

    // For each set of items that are written: the nodes after the last, and before the next.
    std::vector<int> after = {open};
    std::vector<int> before = {network_.counted(gap(open))};
    for (std::size_t written = 1; written < std::size_t{1} << items.size(); ++written) {
        after.push_back(network_.add_node(open));
        gap(after[written], close);
        before.push_back(network_.counted(gap(network_.text(after[written], ","))));
    }
    std::size_t bit = 1;
    for (const auto& [identity, json] : items) {
        const int item = network_.add_rule();
        network_.text(network_.start(item), json, network_.end(item));
        for (std::size_t written = 0; written < after.size(); ++written) {
            if ((written & bit) == 0) {
                network_.call(before[written], item, after[written | bit]);
            }
        }
        bit *= 2;
    }
    return rule;
}

int ValueRules::object(const Shape& shape, bool tagged) {
    const Count count = shape.count(&Schema::property_count);
    const int rule = network_.add_rule(count);
    const int start = network_.start(rule);
    const int open = tagged ? network_.skip(start) : gap(network_.text(start, "{"));
    const int close = network_.add_node(start);
    network_.text(close, tagged ? "" : "}", network_.end(rule));

    Schemas name_schemas;
    for (const Schema* part : shape.parts) {
        if (part->property_names) {
            name_schemas.push_back(part->property_names);
        }
    }
    const std::vector<std::string> names = shape.property_names();
    const std::set<std::string_view> required_names = shape.required();
    const auto required = static_cast<int>(required_names.size());

    int missing = required;
    const auto end_member = [&](int after, int next) {
        if (missing == 0) {
            network_.call(after, tagged ? Network::kNoRule : gap_, close);
        }
        network_.call(network_.text(after, tagged ? "" : ","), tagged ? Network::kNoRule : gap_,
                      next);
    };
    if (required == 0) {
        network_.skip(open, close);
    }

    // From a slot comes its own property, or a later one if none between is required.
    int slot = network_.skip(open);
    for (const std::string& name : names) {
        deadline_.check();
        const int next = network_.add_node(start);
        if (required_names.contains(name)) {
            --missing;
        } else {
            network_.skip(slot, next);
        }
        if (allows_name(name_schemas, name)) {
            const int member = network_.counted(slot);
            const int key = tagged ? network_.text(markers_.write(network_, member, kKeyOpen), name)
                                   : network_.text(member, json_quoted(name));
            end_member(add_member_value(key, shape.property(name, deadline_), tagged), next);
        }
        slot = next;
    }

    const int after_other = network_.add_node(start);
    if (add_other_members(shape, name_schemas, tagged, network_.counted(slot), after_other)) {
        end_member(after_other, slot);
        if (count.least > required + 1) {
            refuse(
                shape, [&](const Schema& part) { return part.property_count.least == count.least; },
                "minProperties", "names that are not declared could be repeated");
        }
    }
    return rule;
}

/// Adds the members whose names are not declared, and returns whether there are any. Where a schema
/// declares properties and is silent on others, nobody wants them.
bool ValueRules::add_other_members(const Shape& shape, const Schemas& names, bool tagged, int from,
                                   int to) {
    std::vector<const Language*> patterns;
    bool declares = false;
    bool invites = false;
    for (const Schema* part : shape.parts) {
        for (const auto& [pattern, schema] : part->pattern_properties) {
            patterns.push_back(pattern);
        }
        declares = declares || part->declares_properties;
        invites =
            invites || (part->additional_properties && part->additional_properties->types != 0);
    }
    const std::vector<std::string> declared = shape.property_names();
    const bool unmatched_too =
        invites || !declares || shape.count(&Schema::property_count).least > std::ssize(declared);
    if (patterns.size() > kMostKeyPatterns) {
        refuse(
            shape, [](const Schema& part) { return !part.pattern_properties.empty(); },
            "patternProperties", fmt::format("it has more than {} patterns", kMostKeyPatterns));
        patterns.clear();
    }

    bool any = false;
    for (unsigned matched = unmatched_too ? 0 : 1; matched < 1U << patterns.size(); ++matched) {
        const auto matches = [&](const Language* pattern) {
            return (matched >> (std::ranges::find(patterns, pattern) - patterns.begin()) & 1) != 0;
        };
        const Schemas schemas = shape.undeclared_property(matches);
        if (Shape{schemas}.types() == 0) {
            continue;
        }
        Language keys = Language::one_of(declared, deadline_).complement();
        for (const Language* pattern : patterns) {
            keys = keys.intersect(matches(pattern) ? *pattern : pattern->complement(), deadline_);
        }

        const int before = tagged ? markers_.write(network_, from, kKeyOpen) : from;
        const int after = network_.add_node(from);
        for (const Shape& name : shapes_of(names, *document_, deadline_)) {
            if ((name.types() & kString) != 0) {
                const Language allowed = keys.intersect(name.strings(deadline_), deadline_);
                network_.call(before,
                              spelled(allowed, name.count(&Schema::length), tagged, kKeyClose),
                              after);
                any = any || !allowed.is_empty();
            }
        }
        network_.skip(add_member_value(after, schemas, tagged), to);
    }
    return any;
}

int ValueRules::add_member_value(int after_key, Schemas schemas, bool tagged) {
    if (!tagged) {
        return network_.call(gap(network_.text(after_key, ":")),
                             value(std::move(schemas), Form::json));
    }
    int node = after_newlines(network_, markers_.write(network_, after_key, kKeyClose), 1);
    node = network_.call(markers_.write(network_, node, kValueOpen),
                         value(std::move(schemas), Form::tagged_value));
    return after_newlines(network_, markers_.write(network_, node, kValueClose), 1);
}

bool ValueRules::allows_name(const Schemas& names, const std::string& name) const {
    return std::ranges::any_of(shapes_of(names, *document_, deadline_), [&](const Shape& shape) {
        const auto constants = shape.constants(deadline_);
        return constants ? std::ranges::any_of(*constants,
                                               [&](const Constant* constant) {
                                                   return constant->type == kString &&
                                                          constant->text == name;
                                               })
                         : shape.fits({.type = kString, .text = name}, deadline_);
    });
}

}  // namespace halfbyte::grammar
