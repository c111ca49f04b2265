#include "text/grammar/shape.h"

#include <algorithm>
#include <utility>

#include "base/function_ref.h"

namespace halfbyte::grammar {
namespace {

Schemas schemas_of_property(const Schemas& parts, const std::string* name,
                            FunctionRef<bool(const Language*)> matches) {
    Schemas schemas;
    for (const Schema* part : parts) {
        const std::size_t before = schemas.size();
        for (const auto& [declared, schema] : part->properties) {
            if (name && declared == *name) {
                schemas.push_back(schema);
            }
        }
        for (const auto& [pattern, schema] : part->pattern_properties) {
            if (matches(pattern)) {
                schemas.push_back(schema);
            }
        }
        if (schemas.size() == before && part->additional_properties) {
            schemas.push_back(part->additional_properties);
        }
    }
    return schemas;
}

}  // namespace

Types Shape::types() const {
    Types types = kAnyType;
    for (const Schema* part : parts) {
        types &= part->types;
    }
    return types;
}

Types Shape::intended_types() const {
    Types described = 0;
    for (const Schema* part : parts) {
        described |= part->described;
    }
    return types() == kAnyType && described != 0 ? described : types();
}

Count Shape::count(Count Schema::* which) const {
    Count count;
    for (const Schema* part : parts) {
        count = count & part->*which;
    }
    return count;
}

NumberRules Shape::numbers() const {
    NumberRules all;
    for (const Schema* part : parts) {
        std::ranges::copy(part->numbers.bounds, std::back_inserter(all.bounds));
        std::ranges::copy(part->numbers.divisors, std::back_inserter(all.divisors));
    }
    return all;
}

std::vector<const Language*> Shape::patterns() const {
    std::vector<const Language*> all;
    for (const Schema* part : parts) {
        std::ranges::copy(part->patterns, std::back_inserter(all));
        std::ranges::copy(part->formats, std::back_inserter(all));
    }
    return all;
}

Language Shape::strings(CompileMeter& meter) const {
    if (const auto listed = constants(meter)) {
        std::vector<std::string> texts;
        for (const Constant* constant : *listed) {
            if (constant->type == kString) {
                texts.push_back(constant->text);
            }
        }
        return Language::one_of(texts, meter);
    }
    Language strings = Language::any_text();
    for (const Language* pattern : patterns()) {
        const Held so_far(meter.memory, strings.bytes());
        strings = strings.intersect(*pattern, meter);
    }
    return strings;
}

bool Shape::fits(const Constant& constant, CompileMeter& meter) const {
    meter.time.check();
    if ((types() & constant.type) == 0) {
        return false;
    }
    if (constant.type != kString) {
        return (constant.type & kNumber) == 0 || numbers().admits(constant.number);
    }
    const auto characters =
        std::ranges::count_if(constant.text, [](char byte) { return (byte & 0xC0) != 0x80; });
    const Count length = count(&Schema::length);
    return characters >= length.least && characters <= length.most &&
           std::ranges::all_of(patterns(), [&](const Language* pattern) {
               return pattern->contains(constant.text);
           });
}

std::optional<std::vector<const Constant*>> Shape::constants(CompileMeter& meter) const {
    std::optional<std::vector<const Constant*>> kept;
    for (const Schema* part : parts) {
        for (const std::vector<Constant>& list : part->enums) {
            std::set<std::string_view> listed;
            std::vector<const Constant*> fitting;
            for (const Constant& constant : list) {
                meter.time.spend(8);
                if (listed.insert(constant.identity).second && fits(constant, meter)) {
                    fitting.push_back(&constant);
                }
            }
            kept = kept.value_or(fitting);
            std::erase_if(*kept, [&](const Constant* c) {
                meter.time.spend(8);
                return !listed.contains(c->identity);
            });
        }
    }
    return kept;
}

int Shape::prefix_length() const {
    std::size_t length = 0;
    for (const Schema* part : parts) {
        length = std::max(length, part->prefix_items.size());
    }
    return static_cast<int>(length);
}

Schemas Shape::item(int index) const {
    Schemas schemas;
    for (const Schema* part : parts) {
        if (index < std::ssize(part->prefix_items)) {
            schemas.push_back(part->prefix_items[index]);
        } else if (part->items) {
            schemas.push_back(part->items);
        }
    }
    return schemas;
}

std::vector<std::string> Shape::property_names(CompileMeter& meter) const {
    std::vector<std::string> names;
    std::set<std::string_view> seen;
    const auto add = [&](const std::string& name) {
        meter.time.spend(16);
        if (seen.insert(name).second) {
            names.push_back(name);
        }
    };
    for (const Schema* part : parts) {
        for (const auto& [name, schema] : part->properties) {
            add(name);
        }
    }
    for (const Schema* part : parts) {
        std::ranges::for_each(part->required, add);
    }
    return names;
}

std::set<std::string_view> Shape::required(CompileMeter& meter) const {
    std::set<std::string_view> names;
    for (const Schema* part : parts) {
        for (const std::string& name : part->required) {
            meter.time.spend(16);
            names.insert(name);
        }
    }
    return names;
}

bool Shape::invites_others(CompileMeter& meter) const {
    const auto invites = [](const Schema* part) {
        return part->additional_properties && part->additional_properties->types != 0;
    };
    return std::ranges::any_of(parts, invites) || is_unsettled ||
           std::ranges::none_of(parts, &Schema::declares_properties) ||
           count(&Schema::property_count).least > std::ssize(property_names(meter));
}

bool Shape::invites(const std::string& name, CompileMeter& meter) const {
    const auto names = [&](const Schema* part) {
        return std::ranges::count(part->required, name) > 0 ||
               std::ranges::any_of(part->properties,
                                   [&](const auto& declared) { return declared.first == name; }) ||
               std::ranges::any_of(part->pattern_properties,
                                   [&](const auto& some) { return some.first->contains(name); });
    };
    return std::ranges::any_of(parts, names) || invites_others(meter);
}

Schemas Shape::property(const std::string& name, CompileMeter& meter) const {
    for (const Schema* part : parts) {
        meter.time.spend(part->properties.size());
    }
    return schemas_of_property(parts, &name, [&](const Language* pattern) {
        meter.time.check();
        return pattern->contains(name);
    });
}

std::optional<std::vector<KeyClass>> Shape::undeclared_keys(CompileMeter& meter, Held& held) const {
    std::vector<KeyClass> classes = {
        {Language::one_of(property_names(meter), meter).complement(meter)}};
    for (const Schema* part : parts) {
        for (const auto& [pattern, schema] : part->pattern_properties) {
            const Language others = pattern->complement(meter);
            std::size_t bytes = others.bytes();
            for (const KeyClass& keys : classes) {
                bytes += keys.bytes();
            }
            for (KeyClass& keys : std::exchange(classes, {})) {
                for (const Language* half : {&others, pattern}) {
                    classes.push_back({keys.names.intersect(*half, meter), keys.matched});
                    bytes += classes.back().bytes();
                    held.raise_to(bytes);
                    keys.matched.insert(pattern);
                }
            }
            std::erase_if(classes, [](const KeyClass& keys) { return keys.names.is_empty(); });
            if (classes.size() > kMostKeyClasses) {
                return std::nullopt;
            }
        }
    }
    return classes;
}

Schemas Shape::undeclared_property(const std::set<const Language*>& matched) const {
    return schemas_of_property(parts, nullptr,
                               [&](const Language* pattern) { return matched.contains(pattern); });
}

}  // namespace halfbyte::grammar
