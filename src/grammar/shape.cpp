#include "grammar/shape.h"

#include <algorithm>
#include <set>

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kMostShapes = 4096;
constexpr std::size_t kMostParts = 256;
constexpr std::size_t kLongestChain = 64;

// How far below a `oneOf` to look for what tells its branches apart.
constexpr int kDiscriminatorDepth = 2;

class ShapeFinder {
public:
    ShapeFinder(const SchemaDocument& document, const Deadline& deadline, bool checks_one_of)
        : document_(document), deadline_(deadline), checks_one_of_(checks_one_of) {}

    std::vector<Shape> find(const Schemas& schemas) {
        std::vector<Shape> shapes(1);
        for (const Schema* schema : schemas) {
            shapes = narrow(std::move(shapes), *schema);
        }
        return shapes;
    }

private:
    std::vector<Shape> narrow(std::vector<Shape> shapes, const Schema& schema) {
        deadline_.check();
        if (chain_.size() >= kLongestChain || std::ranges::count(chain_, &schema) > 0) {
            document_.cannot_enforce(*chain_.back(), "$ref",
                                     "it leads from reference to reference without end");
            return shapes;
        }
        for (Shape& shape : shapes) {
            if (std::ranges::count(shape.parts, &schema) == 0) {
                shape.parts.push_back(&schema);
            }
            if (shape.parts.size() > kMostParts) {
                fail("more than {} schemas apply to one value, at {} of {}", kMostParts,
                     schema.place(), document_.name());
            }
        }
        std::erase_if(shapes, [](const Shape& shape) { return shape.types() == 0; });

        chain_.push_back(&schema);
        for (const Schema* part : schema.all_of) {
            shapes = narrow(std::move(shapes), *part);
        }
        if (!schema.any_of.empty()) {
            shapes = branch(shapes, schema, schema.any_of);
        }
        if (!schema.one_of.empty()) {
            shapes = branch(shapes, schema, schema.one_of);
        }
        chain_.pop_back();
        return shapes;
    }

    std::vector<Shape> branch(const std::vector<Shape>& shapes, const Schema& schema,
                              const Schemas& branches) {
        const bool exclusive = &branches == &schema.one_of;
        std::vector<Shape> all;
        for (const Shape& shape : shapes) {
            const std::size_t first = all.size();
            for (const Schema* branch : branches) {
                const std::vector<Shape> added = narrow({shape}, *branch);
                if (exclusive && checks_one_of_ &&
                    !are_apart(std::span(all).subspan(first), added, kDiscriminatorDepth)) {
                    document_.cannot_enforce(schema, "oneOf",
                                             "a value might match two branches; use anyOf");
                }
                all.insert(all.end(), added.begin(), added.end());
                if (all.size() > kMostShapes) {
                    fail("the keyword '{}' at {} of {} gives more than {} alternatives",
                         exclusive ? "oneOf" : "anyOf", schema.place(), document_.name(),
                         kMostShapes);
                }
            }
        }
        return all;
    }

    // These return true only where it is certain that no value has both shapes.

    bool are_apart(std::span<const Shape> some, std::span<const Shape> others, int depth) const {
        return std::ranges::all_of(some, [&](const Shape& one) {
            return std::ranges::all_of(
                others, [&](const Shape& other) { return are_apart(one, other, depth); });
        });
    }

    bool are_apart(const Shape& one, const Shape& other, int depth) const {
        deadline_.check();
        Shape both = one;
        both.parts.insert(both.parts.end(), other.parts.begin(), other.parts.end());
        if (const auto constants = both.constants(deadline_)) {
            return constants->empty();
        }

        const Types types = both.types();
        const auto is_impossible = [&](Count Schema::* which) {
            return both.count(which).least > both.count(which).most;
        };
        return (types & (kNull | kBoolean)) == 0 &&
               ((types & kNumber) == 0 || has_no_number(both)) &&
               ((types & kString) == 0 || is_impossible(&Schema::length) ||
                both.strings(deadline_).is_empty()) &&
               ((types & kArray) == 0 || is_impossible(&Schema::item_count)) &&
               ((types & kObject) == 0 ||
                (depth > 0 && have_discriminator(one, other, both, depth)));
    }

    static bool has_no_number(const Shape& shape) {
        const std::vector<NumberBound> bounds = shape.numbers().bounds;
        return std::ranges::any_of(bounds, [&](const NumberBound& upper) {
            return upper.is_upper && std::ranges::any_of(bounds, [&](const NumberBound& lower) {
                       return !lower.is_upper &&
                              (!upper.admits(lower.value) || !lower.admits(upper.value));
                   });
        });
    }

    bool have_discriminator(const Shape& one, const Shape& other, const Shape& both,
                            int depth) const {
        ShapeFinder finder(document_, deadline_, false);
        return std::ranges::any_of(both.required(), [&](std::string_view required) {
            const std::string name(required);
            return are_apart(finder.find(one.property(name, deadline_)),
                             finder.find(other.property(name, deadline_)), depth - 1);
        });
    }

    const SchemaDocument& document_;
    const Deadline& deadline_;
    bool checks_one_of_;
    Schemas chain_;  // the schemas that are being entered, all for the same value
};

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
    }
    return all;
}

Language Shape::strings(const Deadline& deadline) const {
    if (const auto listed = constants(deadline)) {
        std::vector<std::string> texts;
        for (const Constant* constant : *listed) {
            if (constant->type == kString) {
                texts.push_back(constant->text);
            }
        }
        return Language::one_of(texts, deadline);
    }
    Language strings = Language::any_text();
    for (const Language* pattern : patterns()) {
        strings = strings.intersect(*pattern, deadline);
    }
    return strings;
}

bool Shape::fits(const Constant& constant, const Deadline& deadline) const {
    deadline.check();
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

std::optional<std::vector<const Constant*>> Shape::constants(const Deadline& deadline) const {
    std::optional<std::vector<const Constant*>> kept;
    for (const Schema* part : parts) {
        for (const std::vector<Constant>& list : part->enums) {
            std::set<std::string_view> listed;
            std::vector<const Constant*> fitting;
            for (const Constant& constant : list) {
                if (listed.insert(constant.identity).second && fits(constant, deadline)) {
                    fitting.push_back(&constant);
                }
            }
            kept = kept.value_or(fitting);
            std::erase_if(*kept, [&](const Constant* c) { return !listed.contains(c->identity); });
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

std::vector<std::string> Shape::property_names() const {
    std::vector<std::string> names;
    std::set<std::string_view> seen;
    const auto add = [&](const std::string& name) {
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

std::set<std::string_view> Shape::required() const {
    std::set<std::string_view> names;
    for (const Schema* part : parts) {
        names.insert(part->required.begin(), part->required.end());
    }
    return names;
}

Schemas Shape::property(const std::string& name, const Deadline& deadline) const {
    return schemas_of_property(parts, &name, [&](const Language* pattern) {
        deadline.check();
        return pattern->contains(name);
    });
}

Schemas Shape::undeclared_property(FunctionRef<bool(const Language*)> matches) const {
    return schemas_of_property(parts, nullptr, matches);
}

std::vector<Shape> shapes_of(const Schemas& schemas, const SchemaDocument& document,
                             const Deadline& deadline) {
    return ShapeFinder(document, deadline, true).find(schemas);
}

}  // namespace halfbyte::grammar
