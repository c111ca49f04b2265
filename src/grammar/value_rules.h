#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "grammar/markers.h"
#include "grammar/network.h"
#include "grammar/shape.h"
#include "grammar/spelling.h"

namespace halfbyte::grammar {

/// A new node after `from`, with up to `most` newlines between them.
int after_newlines(Network& network, int from, int most);

/// Makes the rules for values that satisfy schemas. They allow one way to write each value, not
/// every way: properties keep their declared order, and whitespace is bounded.
class ValueRules {
public:
    enum class Form {
        json,
        json_object,
        tagged_object,  // GLM's <arg_key> and <arg_value> pairs
        tagged_value,   // a string is raw, and anything else JSON
    };

    /// The documents that it is given must outlive it.
    ValueRules(Network& network, Markers& markers, const Deadline& deadline);

    /// Returns the rule.
    int add(const SchemaDocument& document, Form form);

private:
    struct Job {
        Schemas schemas;
        Form form;
        int rule;
    };

    int value(Schemas schemas, Form form);
    void fill(const Job& job);
    void add_constants(const Shape& shape, const std::vector<const Constant*>& constants,
                       const Job& job);

    void add_types(const Shape& shape, Types types, const Job& job);

    int number(const Shape& shape);
    int string(const Shape& shape, bool tagged);
    int array(const Shape& shape);
    std::optional<int> array_of_distinct(const Shape& shape);
    int object(const Shape& shape, bool tagged);

    bool add_other_members(const Shape& shape, const Schemas& names, bool tagged, int from, int to);
    int add_member_value(int after_key, Schemas schemas, bool tagged);
    bool allows_name(const Schemas& names, const std::string& name) const;

    int spelled(const Language& language, Count length, bool tagged, std::string_view closing);
    int gap(int from, int to = Network::kNew) { return network_.call(from, gap_, to); }

    template <class Has>
    void refuse(const Shape& shape, const Has& has, std::string_view keyword,
                std::string_view reason) const;

    Network& network_;
    Markers& markers_;
    const Deadline& deadline_;
    const SchemaDocument* document_ = nullptr;

    int gap_;
    std::deque<Job> jobs_;

    // Rules that are made already.
    std::map<std::pair<Schemas, Form>, int> values_;
    std::map<std::tuple<std::vector<const Language*>, Count, bool>, int> strings_;
    std::map<std::string, int> numbers_;
};

}  // namespace halfbyte::grammar
