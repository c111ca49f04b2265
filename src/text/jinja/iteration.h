#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// Gives the next item at each call, and nothing from the end on.
using Cursor = std::function<std::optional<Value>()>;

bool is_iterable(const Value& value);

/// Python's `len`.
std::size_t length_of(const Value& value);

Cursor iterate(const Value& iterable, Budget& budget);
std::vector<Value> collect(const Value& iterable, Budget& budget);

/// A generator: lazy, always true, without a length, and good for one pass. `depth` is that of
/// the deepest value that the cursor holds.
Value make_iterator(Cursor cursor, int depth);

/// The `loop` variable. It reads ahead only when asked to, since a loop's filter may depend on
/// what its body has done.
class Loop {
public:
    /// Renders a recursive loop over other items.
    using Recursion = std::function<Value(const Value&)>;

    Loop(Cursor source, int level, Recursion recursion);

    /// Moves to the next item, if there is one.
    bool advance();
    /// Lets go of everything, as a template may keep the variable beyond the loop.
    void close();

    const Value& current() const { return current_; }
    std::size_t length();
    /// Nothing for a name that is not one of the loop's fields.
    std::optional<Value> field(std::string_view name);
    Value cycle(std::span<const Value> choices) const;
    bool changed(const Value& watched);
    Value recurse(const Value& iterable) const;

private:
    void require_open() const;
    bool read_ahead();
    bool has_next();

    Cursor source_;
    int level_;
    Recursion recursion_;
    std::size_t count_ = 0;
    Value previous_;
    Value current_;
    std::deque<Value> ahead_;
    Value watched_;
};

}  // namespace halfbyte::jinja
