#include "text/grammar/shape_finder.h"

#include <algorithm>

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kMostShapes = 4096;
constexpr std::size_t kMostParts = 256;
constexpr std::size_t kLongestChain = 64;

// How far below a value to look for what tells two schemas apart.
constexpr int kDiscriminatorDepth = 2;

std::size_t bytes_of(std::span<const Shape> shapes) {
    std::size_t bytes = 0;
    for (const Shape& shape : shapes) {
        bytes += shape.bytes();
    }
    return bytes;
}

bool has_no_number(const Shape& shape) {
    const std::vector<NumberBound> bounds = shape.numbers().bounds;
    return std::ranges::any_of(bounds, [&](const NumberBound& upper) {
        return upper.is_upper && std::ranges::any_of(bounds, [&](const NumberBound& lower) {
                   return !lower.is_upper &&
                          (!upper.admits(lower.value) || !lower.admits(upper.value));
               });
    });
}

/// The schemas by whose own keywords a value can fail this one.
Schemas conjuncts_of(const Schema& schema, CompileMeter& meter) {
    Schemas all = {&schema};
    for (std::size_t i = 0; i < all.size(); ++i) {
        for (const Schema* part :
             all[i]->stands_for ? Schemas{all[i]->stands_for} : all[i]->all_of) {
            meter.time.check();
            if (std::ranges::count(all, part) == 0) {
                all.push_back(part);
            }
        }
    }
    std::erase_if(all, [](const Schema* part) { return part->stands_for != nullptr; });
    return all;
}

std::string_view negating_keyword(const Schema& schema) {
    if (!schema.one_of.empty()) {
        return "oneOf";
    }
    const std::string_view made_for = schema.none_of[0]->made_for;
    return made_for.empty() ? "not" : made_for;
}

}  // namespace

std::vector<Shape> ShapeFinder::shapes_of(const Schemas& schemas) {
    // One list may be in use while the next is found.
    largest_.raise_to(2 * bytes_of(loose_shapes(schemas)));
    std::vector<Shape> loose = loose_shapes(schemas);
    if (!document_.is_strict() || loose.empty()) {
        for (Shape& shape : loose) {
            shape.is_unsettled = !shape.excluded.empty();
        }
        return loose;
    }
    // A value should fail a schema as what it is meant to be, and not by being something else.
    for (Shape& shape : loose) {
        if (!shape.excluded.empty() && shape.intended_types() != shape.types()) {
            shape.parts.push_back(violations_.of_types(*shape.parts[0], shape.intended_types()));
        }
    }

    incomplete_ = nullptr;
    std::vector<Shape> shapes = meet_exclusions(loose, kDiscriminatorDepth, false);
    largest_.raise_to(2 * bytes_of(shapes));
    const auto is_made = [](const Schema* schema) { return !schema->made_for.empty(); };
    if (shapes.empty() && incomplete_ && std::ranges::none_of(schemas, is_made)) {
        for (const Schema* part : loose[0].parts) {
            if (!part->one_of.empty() || !part->none_of.empty()) {
                document_.cannot_enforce(
                    *part, negating_keyword(*part),
                    fmt::format("no way is known to keep a value from matching {}",
                                incomplete_->place()));
            }
        }
    }
    return shapes;
}

const std::vector<Shape>& ShapeFinder::loose_shapes(const Schemas& schemas) {
    if (const auto known = loose_.find(schemas); known != loose_.end()) {
        return known->second;
    }
    std::vector<Shape> shapes(1);
    for (const Schema* schema : schemas) {
        shapes = narrow(std::move(shapes), *schema);
    }
    meter_.keep(kAroundEntry + schemas.size() * sizeof(const Schema*) + bytes_of(shapes));
    return loose_[schemas] = std::move(shapes);
}

std::vector<Shape> ShapeFinder::narrow(std::vector<Shape> shapes, const Schema& schema) {
    meter_.time.check();
    if (chain_.size() >= kLongestChain || std::ranges::count(chain_, &schema) > 0) {
        document_.cannot_enforce(*chain_.back(), "$ref",
                                 "it leads from reference to reference without end");
        return shapes;
    }
    Held held(meter_.memory);
    for (Shape& shape : shapes) {
        meter_.time.spend(shape.parts.size() + schema.none_of.size());
        if (std::ranges::count(shape.parts, &schema) == 0) {
            shape.parts.push_back(&schema);
            std::ranges::copy(schema.none_of, std::back_inserter(shape.excluded));
        }
        held.add(shape.bytes());
        if (shape.parts.size() > kMostParts) {
            fail("more than {} schemas apply to one value, at {} of {}", kMostParts, schema.place(),
                 document_.name());
        }
        if (shape.excluded.size() > kMostShapes) {
            fail("one value must fail more than {} schemas, at {} of {}", kMostShapes,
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

std::vector<Shape> ShapeFinder::branch(const std::vector<Shape>& shapes, const Schema& schema,
                                       const Schemas& branches) {
    const bool exclusive = &branches == &schema.one_of;
    Held held(meter_.memory);
    std::vector<Shape> all;
    for (const Shape& shape : shapes) {
        for (const Schema* branch : branches) {
            Shape taken = shape;
            if (exclusive && document_.is_strict()) {
                std::ranges::remove_copy(branches, std::back_inserter(taken.excluded), branch);
            }
            for (Shape& narrowed : narrow({std::move(taken)}, *branch)) {
                held.add(narrowed.bytes());
                all.push_back(std::move(narrowed));
            }
            if (all.size() > kMostShapes) {
                fail("the keyword '{}' at {} of {} gives more than {} alternatives",
                     exclusive ? "oneOf" : "anyOf", schema.place(), document_.name(), kMostShapes);
            }
        }
    }
    return all;
}

std::vector<Shape> ShapeFinder::meet_exclusions(std::vector<Shape> shapes, int depth,
                                                bool one_is_enough) {
    std::size_t bytes = bytes_of(shapes);
    Held held(meter_.memory, bytes);
    std::vector<Shape> met;
    while (!shapes.empty() && (met.empty() || !one_is_enough)) {
        Shape shape = std::move(shapes.back());
        shapes.pop_back();

        const Schema* overlapping = nullptr;
        for (; !overlapping && !shape.excluded.empty(); shape.excluded.pop_back()) {
            const Schema* excluded = shape.excluded.back();
            const Schemas own = {excluded->stands_for ? excluded->stands_for : excluded};
            overlapping = are_apart({&shape, 1}, loose_shapes(own), depth) ? nullptr : excluded;
        }
        if (!overlapping) {
            met.push_back(std::move(shape));
            continue;
        }
        std::vector<Shape> narrower = failing(shape, *overlapping, depth);
        bytes += bytes_of(narrower) - shape.bytes();
        held.raise_to(bytes);
        std::ranges::move(narrower, std::back_inserter(shapes));
        if (met.size() + shapes.size() > kMostShapes) {
            fail("keeping a value from matching {} of {} gives more than {} alternatives",
                 overlapping->place(), document_.name(), kMostShapes);
        }
    }
    return met;
}

/// The shape, narrowed in each way that makes it fail a schema.
std::vector<Shape> ShapeFinder::failing(const Shape& shape, const Schema& excluded, int depth) {
    Schemas parts = conjuncts_of(excluded, meter_);
    for (const Schema* part : parts) {
        for (const std::string& name : part->required) {
            meter_.time.check();
            if (shape.types() == kObject && !shape.invites(name, meter_)) {
                return narrow({shape}, *violations_.lacking(*part, name));  // That costs nothing.
            }
        }
    }
    std::erase_if(parts, [&](const Schema* s) { return std::ranges::count(shape.parts, s) > 0; });

    // A property that the shape does not invite is the last resort.
    Held held(meter_.memory);
    std::vector<Shape> found;
    for (const bool invited : {true, false}) {
        for (const Schema* part : parts) {
            incomplete_ = Violations::are_complete(*part) ? incomplete_ : part;
            for (const auto& [violation, name] : violations_.of(*part, shape)) {
                meter_.time.check();
                if ((!name || shape.invites(*name, meter_)) != invited) {
                    continue;
                }
                for (Shape& narrowed : narrow({shape}, *violation)) {
                    const bool possible =
                        name ? can_satisfy(narrowed.property(*name, meter_), depth - 1)
                             : !are_apart(narrowed, Shape{}, depth);
                    if (possible && found.size() <= kMostShapes) {
                        held.add(narrowed.bytes());
                        found.push_back(std::move(narrowed));
                    }
                }
            }
        }
        if (!found.empty()) {
            break;
        }
    }
    return found;
}

/// False only if no shape would be found.
bool ShapeFinder::can_satisfy(const Schemas& schemas, int depth) {
    if (depth < 0) {
        return true;
    }
    const auto [known, added] = satisfiable_.try_emplace({schemas, depth}, true);
    if (added) {
        meter_.keep(kAroundEntry + schemas.size() * sizeof(const Schema*));
        known->second = !meet_exclusions(loose_shapes(schemas), depth, true).empty();
    }
    return known->second;
}

bool ShapeFinder::are_apart(std::span<const Shape> some, std::span<const Shape> others, int depth) {
    return std::ranges::all_of(some, [&](const Shape& one) {
        return std::ranges::all_of(
            others, [&](const Shape& other) { return are_apart(one, other, depth); });
    });
}

/// `one` is what will be written, and `other` what a validator will hold it against.
bool ShapeFinder::are_apart(const Shape& one, const Shape& other, int depth) {
    meter_.time.check();
    Shape theirs;
    std::ranges::remove_copy_if(other.parts, std::back_inserter(theirs.parts),
                                [](const Schema* part) { return part->stands_for != nullptr; });
    Shape both{one.parts};
    both.parts.insert(both.parts.end(), theirs.parts.begin(), theirs.parts.end());
    if (const auto constants = both.constants(meter_)) {
        return constants->empty();
    }

    const Types types = both.types();
    const auto is_impossible = [&](Count Schema::* which) {
        return both.count(which).least > both.count(which).most;
    };
    const auto is_discriminator = [&](std::string_view required) {
        const std::string name(required);
        const std::vector<Shape>& ours = loose_shapes(one.property(name, meter_));
        const std::vector<Shape>& others = loose_shapes(theirs.property(name, meter_));
        return ours.empty() || others.empty() || (depth > 0 && are_apart(ours, others, depth - 1));
    };
    return (types & (kNull | kBoolean)) == 0 && ((types & kNumber) == 0 || has_no_number(both)) &&
           ((types & kArray) == 0 || is_impossible(&Schema::item_count)) &&
           ((types & kString) == 0 || is_impossible(&Schema::length) ||
            (!both.patterns().empty() && both.strings(meter_).is_empty())) &&
           ((types & kObject) == 0 || is_impossible(&Schema::property_count) ||
            std::ranges::any_of(both.required(meter_), is_discriminator));
}

}  // namespace halfbyte::grammar
