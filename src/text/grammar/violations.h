#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/shape.h"

namespace halfbyte::grammar {

/// A way to fail a schema, itself put as a schema: no value satisfies both.
struct Violation {
    const Schema* schema = nullptr;
    const std::string* property = nullptr;  // if it needs that one to be there, with a wrong value
};

/// Makes violations, each once, so that those of a recursive schema are finite.
class Violations {
public:
    explicit Violations(CompileMeter& meter) : meter_(meter) {}

    /// Those of a schema's own keywords, other than `allOf` and `$ref`, for a value of this shape.
    std::vector<Violation> of(const Schema& schema, const Shape& shape);

    /// Whether those are all the ways to fail it.
    static bool are_complete(const Schema& schema);

    const Schema* lacking(const Schema& owner, const std::string& property);
    const Schema* of_types(const Schema& owner, Types types);

private:
    Schema& make(const Schema& owner, Types types);
    Schema& add(const Schema& owner, Types types);
    const Schema* opposite(const Schema& schema);
    Violation with_wrong(const std::string& property, const Schema& schema);

    const Language* outside(const Language& language);
    void add_own(const Schema& schema);
    void add_unlisted(const Schema& owner, const std::vector<Constant>& listed);
    void add_counts(const Schema& owner, Types types, Count Schema::* which);
    void add_wrong_item(const Schema& owner, std::size_t index, const Schema& item);

    CompileMeter& meter_;
    std::deque<Schema> schemas_;
    std::deque<Language> languages_;

    using Named = std::pair<const Schema*, std::string>;
    std::map<const Schema*, std::vector<Violation>> own_;
    std::map<const Schema*, const Schema*> opposites_;
    std::map<Named, const Schema*> lacking_;
    std::map<Named, const Schema*> wrong_;
    std::map<std::pair<const Schema*, Types>, const Schema*> typed_;
};

}  // namespace halfbyte::grammar
