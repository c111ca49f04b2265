#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"

namespace halfbyte::jinja {

/// Wide enough for every JSON integer. A result that does not fit is refused.
using Int = __int128;

/// Python's types, as far as a template can tell them apart.
enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    floating,
    string,
    list,
    tuple,
    range,
    keys,
    values,
    items,
    dict,
    iterator,
    name_space,
    loop,
    function,
};

class Dict;

/// A Python value. Copies share their contents, which never change (iterators, namespaces and
/// loops apart). Making one that is too large or too deep throws.
class Value {
public:
    Value() = default;

    /// What looking up the string `name` gives when nothing has that name.
    static Value missing(const Value& name);
    static Value undefined(std::string reason);
    static Value none() { return Value(Kind::none); }
    static Value boolean(bool truth) { return Value(Kind::boolean, truth ? 1 : 0); }
    static Value integer(Int number) { return Value(Kind::integer, number); }
    static Value floating(double number);
    /// `text` must be valid UTF-8.
    static Value string(std::string text);
    static Value string(std::string_view text) { return string(std::string(text)); }
    static Value string(const char* text) { return string(std::string(text)); }
    static Value list(std::vector<Value> items, Kind kind = Kind::list);
    static Value tuple(std::vector<Value> items) { return list(std::move(items), Kind::tuple); }
    static Value dict(Dict entries);
    /// `depth` is that of the deepest value that the object keeps alive.
    static Value object(Kind kind, std::shared_ptr<void> object, int depth = 0);

    Kind kind() const { return kind_; }
    bool is(Kind kind) const { return kind_ == kind; }
    bool is_defined() const { return kind_ != Kind::undefined; }
    bool is_integral() const { return kind_ == Kind::boolean || kind_ == Kind::integer; }
    bool is_number() const { return is_integral() || kind_ == Kind::floating; }
    bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::items; }
    bool is_indexable() const { return kind_ >= Kind::string && kind_ <= Kind::range; }
    bool is_true() const;
    std::string_view type_name() const;

    /// A marked string is Jinja's Markup, which escapes what is added to it. A marked tuple is a
    /// group made by `groupby`, and a marked function is a macro.
    bool is_marked() const { return marked_; }
    Value marked(bool mark = true) const;

    // Each of these throws if the value is of another kind.
    Int as_int() const;
    double as_float() const;
    std::string_view text() const;
    std::span<const Value> items() const;
    const Dict& entries() const;

    template <class Object>
    Object& as() const {
        return *static_cast<Object*>(storage_.get());
    }

    /// Code points, items or entries.
    std::size_t size() const { return size_; }
    /// An upper estimate of the bytes held, counting shared parts each time.
    std::size_t weight() const { return weight_; }
    int depth() const { return depth_; }
    bool shares_contents_with(const Value& other) const;

    /// Some consecutive items, without copying them.
    Value sublist(std::size_t start, std::size_t count) const;

    /// Two strings, lists or tuples end to end. Adding to a result again and again is linear in
    /// all: the addition goes into spare room behind it, which earlier values do not see.
    Value followed_by(const Value& tail, Budget& budget) const;

    /// Throws, with the reason, if this is undefined.
    void require_defined() const;
    /// Throws, saying that `wanted` was expected in place of this value.
    [[noreturn]] void reject(std::string_view wanted) const;

private:
    explicit Value(Kind kind, Int number = 0) : kind_(kind), integer_(number) {}

    void set_extent(std::size_t size, std::size_t weight, int depth);
    Value followed_by_text(const Value& tail, Budget& budget) const;
    Value followed_by_items(const Value& tail, Budget& budget) const;

    Kind kind_ = Kind::undefined;
    bool marked_ = false;
    /// Made by `followed_by`, hence private to one render. Literals are shared between threads.
    bool growable_ = false;
    std::uint8_t depth_ = 0;
    std::uint32_t start_ = 0;
    std::uint32_t size_ = 0;
    std::uint32_t weight_ = 0;
    union {
        Int integer_ = 0;
        double float_;
    };
    std::shared_ptr<void> storage_;
};

/// Python's dict: hashed, in order of insertion.
class Dict {
public:
    struct Entry {
        Value key;
        Value value;
    };

    void reserve(std::size_t size) { entries_.reserve(size); }
    void set(const Value& key, Value value);
    /// Null if absent. Throws if the key is not hashable.
    const Value* find(const Value& key) const;

    std::size_t size() const { return entries_.size(); }
    const Entry* begin() const { return entries_.data(); }
    const Entry* end() const { return entries_.data() + entries_.size(); }

private:
    /// The entry's position, or `size()`.
    std::size_t position_of(const Value& key) const;
    void index(std::size_t position);

    std::vector<Entry> entries_;
    /// Open addressing, holding positions plus one. Small dicts do without.
    std::vector<std::uint32_t> slots_;
};

bool is_hashable(const Value& value);

/// Python's `==`.
bool equal(const Value& left, const Value& right);

}  // namespace halfbyte::jinja
