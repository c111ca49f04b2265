#include "text/grammar/value_rules.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/strings.h"
#include "text/grammar/regex.h"

namespace halfbyte::grammar {
namespace {

constexpr int kDeepestIndent = 32;
constexpr int kMostAliases = 64;

/// All that refer to one schema can then share its rule. A circle is left for others to refuse.
const Schema* behind_aliases(const Schema* schema) {
    const Schema* target = schema;
    for (int i = 0; i < kMostAliases && target->is_alias; ++i) {
        target = target->all_of[0];
    }
    return target->is_alias ? schema : target;
}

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

ValueRules::ValueRules(Network& network, Markers& markers, const CallSyntax* syntax,
                       CompileMeter& meter)
    : network_(network),
      markers_(markers),
      syntax_(syntax),
      meter_(meter),
      gap_(add_gap_rule(network)) {}

int ValueRules::add(const SchemaDocument& document, Form form, Use use) {
    document_ = &document;
    use_ = use;
    finders_.emplace_back(document, meter_);
    const int rule = value({&document.root()}, form);
    for (; !jobs_.empty(); jobs_.pop_front()) {
        fill(jobs_.front());
    }
    return rule;
}

/// The rule is filled later, so schemas may refer to themselves.
int ValueRules::value(Schemas schemas, Form form) {
    meter_.time.check();
    std::ranges::transform(schemas, schemas.begin(), behind_aliases);
    const auto [entry, added] = values_.try_emplace({schemas, form, use_});
    if (added) {
        note(schemas.size());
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

void ValueRules::fill(Job job) {
    const int start = job.string_start = job.json_start = network_.start(job.rule);
    if (job.form == Form::tagged_value) {
        job.string_start = markers_.write(network_, start, tags().before_string);
        job.json_start = tags().before_json == tags().before_string
                             ? job.string_start
                             : markers_.write(network_, start, tags().before_json);
    }
    const bool objects_only = job.form == Form::json_object || job.form == Form::tagged_object;

    for (const Shape& shape : finders_.back().shapes_of(job.schemas)) {
        meter_.time.check();
        if (const auto constants = shape.constants(meter_)) {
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

/// A constant that is written as JSON.
void ValueRules::add_word(std::string_view json, const Job& job) {
    network_.text(job.json_start, json, network_.end(job.rule));
    if (job.form == Form::tagged_value && tags().takes_python_words &&
        is_among(json, {"null", "true", "false"})) {
        const char* python = json == "true" ? "True" : "False";
        network_.text(job.json_start, json == "null" ? "None" : python, network_.end(job.rule));
    }
}

void ValueRules::add_types(const Shape& shape, Types types, const Job& job) {
    const int start = job.json_start;
    const int end = network_.end(job.rule);
    if ((types & kNull) != 0) {
        add_word("null", job);
    }
    if ((types & kBoolean) != 0) {
        add_word("true", job);
        add_word("false", job);
    }
    if ((types & kNumber) != 0) {
        network_.call(start, number(shape), end);
    }
    if ((types & kString) != 0) {
        network_.call(job.string_start, string(shape, job.form == Form::tagged_value), end);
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
        if (raw && raw_values().contains(constant->text)) {
            network_.text(job.string_start, constant->text, network_.end(job.rule));
        } else if (!raw && (job.form != Form::json_object || constant->type == kObject)) {
            add_word(constant->json, job);
        }
    }
}

int ValueRules::number(const Shape& shape) {
    const Types types = shape.types() & kNumber;
    const NumberRules rules = shape.numbers();
    std::string key = std::to_string(types);
    for (const NumberBound& bound : rules.bounds) {
        key +=
            fmt::format(" {} {} {} {}", bound.value, bound.exact, bound.is_upper, bound.exclusive);
    }
    for (const int divisor : rules.divisors) {
        key += fmt::format(" /{}", divisor);
    }

    const auto [entry, added] = numbers_.try_emplace(key);
    if (added) {
        note(0, key.size());
        Language language = numerals(rules, types == kInteger, meter_);
        if (types == kFraction) {
            // With more digits, it might round to a whole number.
            language = language.intersect(matched_by(R"(-?\d{1,9}\.\d{0,5}[1-9])", meter_), meter_);
        }
        entry->second = add_spelled(network_, language, Spelling::raw, {}, meter_);
    }
    return entry->second;
}

int ValueRules::string(const Shape& shape, bool tagged) {
    const Count length = shape.count(&Schema::length);
    const auto [entry, added] = strings_.try_emplace({shape.patterns(), length, tagged, use_});
    if (added) {
        note(shape.patterns().size());
        const Language strings = shape.strings(meter_);
        entry->second =
            tagged ? spelled(strings.intersect(raw_values(), meter_), length, Spelling::raw)
                   : spelled(strings, length, Spelling::quoted);
    }
    return entry->second;
}

/// Nothing is escaped in a raw string, so it must not hold what the parser takes for its end: the
/// closing tag before the call's end or before a key, in GLM even one that lacks its opening tag.
const Language& ValueRules::raw_values() {
    if (!raw_values_) {
        const std::string close = tags().slipped_close.empty()
                                      ? std::string(trimmed(tags().after_value))
                                      : fmt::format(R"({}\w*[^<]?)", tags().slipped_close);
        const std::string end =
            tags().has_glm_slips
                ? fmt::format(R"({0}([ \t-\r]*|[{1}]\n*)({2}|{3}|[^ \t\n<]*{4}))", kValueClose,
                              kStrayMarks, kCallClose, kKeyOpen, kKeyClose)
                : fmt::format(R"({}[ \t-\r]*({}|{}|{}))", close, tags().before_key,
                              trimmed(syntax_->after_arguments), syntax_->closer);
        raw_values_ = containing_match(end, meter_).complement(meter_);
    }
    return *raw_values_;
}

int ValueRules::spelled(const Language& language, Count length, Spelling spelling) {
    const int rule = add_spelled(network_, language, spelling, length, meter_);
    if (use_ == Use::call) {
        network_.let_spell_markers(rule);
    }
    return rule;
}

int ValueRules::array(const Shape& shape) {
    Count count = shape.count(&Schema::item_count);
    const int prefix = shape.prefix_length();
    const bool distinct = count.most > 1 && std::ranges::any_of(shape.parts, &Schema::unique_items);
    if (distinct && prefix == 0) {
        count.most = std::min(count.most, most_distinct(shape));
    } else if (distinct && count.least > 1) {
        refuse(
            shape, [](const Schema& part) { return part.unique_items; }, "uniqueItems",
            "an item of the tuple could take the only value that a later one may have");
    }

    std::vector<int> items;
    items.reserve(prefix + 1);
    for (int index = 0; index <= prefix; ++index) {
        items.push_back(value(shape.item(index), Form::json));
    }
    const bool enforced = distinct && (prefix == 0 || count.least <= 1);
    const auto [entry, added] = arrays_.try_emplace({items, count, enforced});
    if (added) {
        note(items.size());
        entry->second = add_array(items, count, enforced);
    }
    return entry->second;
}

/// The last of the rules is for any number of items.
int ValueRules::add_array(std::span<const int> items, Count count, bool distinct) {
    const int rule = network_.add_rule(count);
    const int open = network_.text(network_.start(rule), "[");
    const int close = network_.add_node(open);
    network_.text(close, "]", network_.end(rule));
    if (distinct) {
        network_.node(open).opens_distinct = true;
        network_.text(open, "]", network_.end(rule));
    }

    gap(open, close);
    int before = gap(open);
    for (std::size_t index = 0; index < items.size(); ++index) {
        const int after = network_.call(network_.counted(before), items[index]);
        gap(after, close);
        before = gap(network_.text(after, ","), index + 1 < items.size() ? Network::kNew : before);
    }
    return rule;
}

/// How many different items there are, if they are listed.
int ValueRules::most_distinct(const Shape& shape) {
    std::set<std::string_view> identities;
    for (const Shape& item : finders_.back().shapes_of(shape.item(0))) {
        const auto constants = item.constants(meter_);
        if (!constants) {
            return Count::kUnlimited;
        }
        for (const Constant* constant : *constants) {
            identities.insert(constant->identity);
        }
    }
    return static_cast<int>(identities.size());
}

int ValueRules::object(const Shape& shape, bool tagged) {
    using Gate = Network::Gate;
    const Count count = shape.count(&Schema::property_count);
    const int rule = network_.add_rule(count);
    const int start = network_.start(rule);
    const int before = network_.add_node(start);
    const int after = network_.add_node(start);
    if (tagged) {
        network_.skip(start, after);
        network_.skip(after, before);
        network_.skip(network_.gated(after, Gate::complete), network_.end(rule));
    } else {
        const int open = gap(network_.text(start, "{"));
        network_.skip(open, before);
        network_.text(network_.gated(open, Gate::complete), "}", network_.end(rule));
        gap(network_.text(network_.gated(after, Gate::more), ","), before);
        network_.text(gap(network_.gated(after, Gate::complete)), "}", network_.end(rule));
    }

    Schemas name_schemas;
    for (const Schema* part : shape.parts) {
        if (part->property_names) {
            name_schemas.push_back(part->property_names);
        }
    }
    const std::set<std::string_view> required = shape.required(meter_);

    // The names are listed several times over while the object is made.
    const Held names(meter_.memory, 2 * kAroundEntry * required.size());

    // One quote leads to all declared names, so that whitespace does not have to carry them.
    const int named = tagged ? before : network_.text(before, "\"");
    int rank = 0;
    for (const std::string& name : shape.property_names(meter_)) {
        meter_.time.check();
        Network::Member declared{.required = required.contains(name)};
        declared.rule = allows_name(name_schemas, name)
                            ? member(name, shape.property(name, meter_), tagged)
                            : network_.add_rule();
        declared.rank = declared.required && use_ == Use::answer ? rank++ : Network::kAnyRank;
        network_.skip(network_.add_member(named, declared), after);
    }

    if (const std::optional<int> others = other_members(shape, name_schemas, tagged)) {
        // A model may not have seen an answer's schema, and could make up names without end.
        const Network::Member free = {.rule = *others,
                                      .repeats = true,
                                      .rank = use_ == Use::answer ? rank : Network::kAnyRank};
        network_.skip(network_.add_member(before, free), after);
        if (count.least > std::ssize(required) + 1) {
            refuse(
                shape, [&](const Schema& part) { return part.property_count.least == count.least; },
                "minProperties", "names that are not declared could be repeated");
        }
    }
    return rule;
}

/// In JSON, it begins after the opening quote.
int ValueRules::member(const std::string& name, Schemas schemas, bool tagged) {
    std::ranges::transform(schemas, schemas.begin(), behind_aliases);
    const auto [entry, added] = members_.try_emplace({name, schemas, tagged, use_});
    if (added) {
        note(schemas.size(), name.size());
        const int rule = entry->second = network_.add_rule();
        const int start = network_.start(rule);
        const int key =
            tagged ? network_.text(markers_.write(network_, start, tags().before_key), name)
                   : network_.text(start, json_quoted(name).substr(1));
        network_.skip(add_member_value(key, std::move(schemas), tagged), network_.end(rule));
    }
    return entry->second;
}

/// The rule for a member whose name is not declared, if there are any. Most alternatives of one
/// object can share it.
std::optional<int> ValueRules::other_members(const Shape& shape, const Schemas& names,
                                             bool tagged) {
    std::vector<std::string> declared = shape.property_names(meter_);
    std::ranges::sort(declared);
    Schemas parts = shape.parts;
    std::erase_if(parts, [](const Schema* part) {
        return !part->additional_properties && !part->property_names &&
               part->pattern_properties.empty();
    });
    const auto [entry, added] = others_.try_emplace(
        {std::move(declared), std::move(parts), shape.invites_others(meter_), tagged, use_});
    if (added) {
        note(std::get<Schemas>(entry->first).size());
        for (const std::string& name : std::get<0>(entry->first)) {
            meter_.keep(2 * sizeof(std::string) + kAroundBlock + name.size());
        }
        entry->second = add_other_members(shape, names, tagged);
    }
    return entry->second;
}

std::optional<int> ValueRules::add_other_members(const Shape& shape, const Schemas& names,
                                                 bool tagged) {
    const auto has_patterns = [](const Schema& part) { return !part.pattern_properties.empty(); };
    const bool unmatched_too = shape.invites_others(meter_);
    if (!unmatched_too &&
        std::ranges::none_of(shape.parts, [&](const Schema* s) { return has_patterns(*s); })) {
        return std::nullopt;
    }

    Held held(meter_.memory);
    std::optional<std::vector<KeyClass>> classes = shape.undeclared_keys(meter_, held);
    if (!classes) {
        refuse(shape, has_patterns, "patternProperties",
               fmt::format("its patterns overlap in more than {} ways", kMostKeyClasses));
        classes = {{Language::one_of(shape.property_names(meter_), meter_).complement(meter_)}};
    }

    const int rule = network_.add_rule();
    const int start = network_.start(rule);
    bool any = false;
    for (auto& [keys, matched] : *classes) {
        const Schemas schemas = shape.undeclared_property(matched);
        if ((matched.empty() && !unmatched_too) || Shape{schemas}.types() == 0) {
            continue;
        }
        if (tagged) {
            const std::string ends = tags().has_glm_slips
                                         ? fmt::format("{}|{}|{}|{}|{}", kKeyOpen, kKeyClose,
                                                       kValueOpen, kValueClose, kCallClose)
                                         : std::string(tags().after_key);
            keys = keys.intersect(containing_match(ends, meter_).complement(meter_), meter_);
        }

        const int before = tagged ? markers_.write(network_, start, tags().before_key) : start;
        const int after = network_.add_node(start);
        for (const Shape& name : finders_.back().shapes_of(names)) {
            if ((name.types() & kString) != 0) {
                const Language allowed = keys.intersect(name.strings(meter_), meter_);
                network_.call(before,
                              spelled(allowed, name.count(&Schema::length),
                                      tagged ? Spelling::raw : Spelling::quoted),
                              after);
                any = any || !allowed.is_empty();
            }
        }
        network_.skip(add_member_value(after, schemas, tagged), network_.end(rule));
    }
    return any ? std::optional(rule) : std::nullopt;
}

int ValueRules::add_member_value(int after_key, Schemas schemas, bool tagged) {
    if (!tagged) {
        return network_.call(gap(network_.text(after_key, ":")),
                             value(std::move(schemas), Form::json));
    }
    const bool slips = tags().has_glm_slips;
    int node = markers_.write(network_, after_key, tags().after_key);
    node = network_.call(after_newlines(network_, node, slips ? 1 : 0),
                         value(std::move(schemas), Form::tagged_value));
    node = markers_.write(network_, node, tags().after_value);

    // A string could go on with a stray mark, so the mask cannot forbid one, and must let it pass.
    const int after = network_.skip(node);
    for (const char mark : slips ? kStrayMarks : "") {
        network_.text(node, {&mark, 1}, after);
    }
    return after_newlines(network_, after, 1);
}

bool ValueRules::allows_name(const Schemas& names, const std::string& name) {
    return std::ranges::any_of(finders_.back().shapes_of(names), [&](const Shape& shape) {
        const auto constants = shape.constants(meter_);
        return constants ? std::ranges::any_of(*constants,
                                               [&](const Constant* constant) {
                                                   return constant->type == kString &&
                                                          constant->text == name;
                                               })
                         : shape.fits({.type = kString, .text = name}, meter_);
    });
}

}  // namespace halfbyte::grammar
