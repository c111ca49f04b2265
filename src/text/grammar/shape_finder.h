#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "text/grammar/shape.h"
#include "text/grammar/violations.h"

namespace halfbyte::grammar {

/// Works out the choices and negations of one document. Its shapes must not outlive it.
class ShapeFinder {
public:
    ShapeFinder(const SchemaDocument& document, CompileMeter& meter)
        : document_(document), meter_(meter), violations_(meter), largest_(meter.memory) {}

    /// Shapes whose values all satisfy `schemas`. Where a value must fail a schema, as under `not`
    /// and `oneOf`, they lack those that fail it in no way that `Violations` knows. A document that
    /// is not strict has its negations passed over.
    std::vector<Shape> shapes_of(const Schemas& schemas);

private:
    /// Their exclusions are not yet met, so they hold every value that satisfies the schemas.
    const std::vector<Shape>& loose_shapes(const Schemas& schemas);

    std::vector<Shape> narrow(std::vector<Shape> shapes, const Schema& schema);
    std::vector<Shape> branch(const std::vector<Shape>& shapes, const Schema& schema,
                              const Schemas& branches);

    // `depth` is how many levels of properties to look into.
    std::vector<Shape> meet_exclusions(std::vector<Shape> shapes, int depth, bool one_is_enough);
    std::vector<Shape> failing(const Shape& shape, const Schema& excluded, int depth);
    bool can_satisfy(const Schemas& schemas, int depth);

    // These return true only where it is certain that no value has both shapes.
    bool are_apart(std::span<const Shape> some, std::span<const Shape> others, int depth);
    bool are_apart(const Shape& one, const Shape& other, int depth);

    const SchemaDocument& document_;
    CompileMeter& meter_;
    Violations violations_;
    Held largest_;   // room for the most shapes that were handed out at once
    Schemas chain_;  // the schemas that are being entered, all for the same value

    std::map<Schemas, std::vector<Shape>> loose_;
    std::map<std::pair<Schemas, int>, bool> satisfiable_;
    const Schema* incomplete_ = nullptr;  // the last one excluded that has unknown violations
};

}  // namespace halfbyte::grammar
