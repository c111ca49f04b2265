#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "text/grammar/markers.h"
#include "text/grammar/network.h"
#include "text/grammar/shape_finder.h"
#include "text/grammar/spelling.h"
#include "text/output/markup.h"

namespace halfbyte::grammar {

/// A new node after `from`, with up to `most` newlines between them.
int after_newlines(Network& network, int from, int most);

/// Makes the rules for values that satisfy schemas. They do not allow every way to write a value:
/// whitespace and digits are bounded.
class ValueRules {
public:
    enum class Form {
        json,
        json_object,
        tagged_object,  // in the call syntax's argument tags
        tagged_value,   // with the tag before it; a string is raw, and anything else JSON
    };

    /// An answer keeps its required properties in their declared order, as OpenAI's API promises.
    /// A call's arguments come in any order, and its strings may hold markers.
    enum class Use { answer, call };

    /// The documents that it is given must outlive it. The tagged forms need a syntax.
    ValueRules(Network& network, Markers& markers, const CallSyntax* syntax, CompileMeter& meter);

    /// Returns the rule.
    int add(const SchemaDocument& document, Form form, Use use);

private:
    struct Job {
        Schemas schemas;
        Form form;
        int rule;

        // The nodes at which a string and any other value begin, once the rule is being filled.
        int string_start = 0;
        int json_start = 0;
    };

    int value(Schemas schemas, Form form);
    void fill(Job job);
    void add_word(std::string_view json, const Job& job);
    void add_constants(const Shape& shape, const std::vector<const Constant*>& constants,
                       const Job& job);

    void add_types(const Shape& shape, Types types, const Job& job);

    int number(const Shape& shape);
    int string(const Shape& shape, bool tagged);
    int array(const Shape& shape);
    int add_array(std::span<const int> items, Count count, bool distinct);
    int most_distinct(const Shape& shape);
    int object(const Shape& shape, bool tagged);

    int member(const std::string& name, Schemas schemas, bool tagged);
    std::optional<int> other_members(const Shape& shape, const Schemas& names, bool tagged);
    std::optional<int> add_other_members(const Shape& shape, const Schemas& names, bool tagged);
    int add_member_value(int after_key, Schemas schemas, bool tagged);
    bool allows_name(const Schemas& names, const std::string& name);

    /// Counts a new entry of one of the maps below, whose key lists so many pointers or bytes.
    void note(std::size_t pointers, std::size_t bytes = 0) {
        meter_.keep(2 * (kAroundEntry + pointers * sizeof(void*)) + bytes);
    }

    const ArgumentTags& tags() const { return *syntax_->argument_tags; }
    const Language& raw_values();
    int spelled(const Language& language, Count length, Spelling spelling);
    int gap(int from, int to = Network::kNew) { return network_.call(from, gap_, to); }

    template <class Has>
    void refuse(const Shape& shape, const Has& has, std::string_view keyword,
                std::string_view reason) const;

    Network& network_;
    Markers& markers_;
    const CallSyntax* syntax_;
    CompileMeter& meter_;
    const SchemaDocument* document_ = nullptr;
    Use use_ = Use::answer;
    std::deque<ShapeFinder> finders_;  // the last is the present document's
    std::optional<Language> raw_values_;

    int gap_;
    std::deque<Job> jobs_;

    // Rules that are made already.
    std::map<std::tuple<Schemas, Form, Use>, int> values_;
    std::map<std::tuple<std::string, Schemas, bool, Use>, int> members_;
    std::map<std::tuple<std::vector<const Language*>, Count, bool, Use>, int> strings_;
    std::map<std::tuple<std::vector<std::string>, Schemas, bool, bool, Use>, std::optional<int>>
        others_;
    std::map<std::tuple<std::vector<int>, Count, bool>, int> arrays_;
    std::map<std::string, int> numbers_;
};

}  // namespace halfbyte::grammar
