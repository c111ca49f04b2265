#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "text/jinja/unicode.h"

namespace halfbyte::jinja {

Value Value::missing(const Value& name) {
    Value value;
    if (name.is(Kind::string) && !name.growable_) {
        value.storage_ = name.storage_;
    }
    return value;
}

Value Value::undefined(std::string reason) {
    Value value;
    value.marked_ = true;
    value.storage_ = std::make_shared<std::string>(std::move(reason));
    return value;
}

Value Value::floating(double number) {
    Value value(Kind::floating);
    value.float_ = number;
    return value;
}

Value Value::string(std::string text) {
    Value value(Kind::string);
    value.set_extent(count_code_points(text), text.size(), 0);
    value.storage_ = std::make_shared<std::string>(std::move(text));
    return value;
}

Value Value::list(std::vector<Value> items, Kind kind) {
    std::size_t weight = 0;
    int depth = 0;
    for (const Value& item : items) {
        weight += kItemBytes + item.weight();
        depth = std::max(depth, item.depth());
    }
    Value value(kind);
    value.set_extent(items.size(), weight, depth + 1);
    value.storage_ = std::make_shared<std::vector<Value>>(std::move(items));
    return value;
}

Value Value::dict(Dict entries) {
    std::size_t weight = 0;
    int depth = 0;
    for (const auto& [key, item] : entries) {
        weight += kItemBytes + key.weight() + item.weight();
        depth = std::max({depth, key.depth(), item.depth()});
    }
    Value value(Kind::dict);
    value.set_extent(entries.size(), weight, depth + 1);
    value.storage_ = std::make_shared<Dict>(std::move(entries));
    return value;
}

Value Value::object(Kind kind, std::shared_ptr<void> object, int depth) {
    Value value(kind);
    value.set_extent(0, 0, depth + 1);
    value.storage_ = std::move(object);
    return value;
}

void Value::set_extent(std::size_t size, std::size_t weight, int depth) {
    check_size(weight);
    if (depth > kMaxNesting) {
        fail("a value is nested beyond the limit of {} levels", kMaxNesting);
    }
    size_ = size;
    weight_ = weight;
    depth_ = depth;
}

bool Value::is_true() const {
    if (is_integral()) {
        return integer_ != 0;
    }
    if (kind_ == Kind::floating) {
        return float_ != 0;
    }
    return size_ > 0 || kind_ > Kind::dict;
}

std::string_view Value::type_name() const {
    static constexpr std::array kNames = {
        "undefined", "None",      "bool",      "int",       "float",       "str",
        "list",      "tuple",     "range",     "dict_keys", "dict_values", "dict_items",
        "dict",      "generator", "namespace", "loop",      "function"};
    return kNames.at(static_cast<std::size_t>(kind_));
}

Value Value::marked(bool mark) const {
    Value value = *this;
    value.marked_ = mark;
    return value;
}

Int Value::as_int() const {
    if (!is_integral()) {
        reject("an integer");
    }
    return integer_;
}

double Value::as_float() const {
    if (!is_number()) {
        reject("a number");
    }
    return kind_ == Kind::floating ? float_ : static_cast<double>(integer_);
}

std::string_view Value::text() const {
    if (kind_ != Kind::string) {
        reject("a string");
    }
    return {as<std::string>().data(), weight_};
}

std::span<const Value> Value::items() const {
    if (!has_items()) {
        reject("a list");
    }
    return {as<std::vector<Value>>().data() + start_, size_};
}

const Dict& Value::entries() const {
    if (kind_ != Kind::dict) {
        reject("a dict");
    }
    return as<Dict>();
}

bool Value::shares_contents_with(const Value& other) const {
    return storage_ && storage_ == other.storage_ && start_ == other.start_ && size_ == other.size_;
}

Value Value::sublist(std::size_t start, std::size_t count) const {
    constexpr std::size_t kFew = 16;
    if (count <= kFew) {  // A copy has its own, smaller weight.
        const auto part = items().subspan(start, count);
        return list({part.begin(), part.end()}, kind_);
    }
    Value value = marked(false);
    value.start_ += start;
    value.size_ = count;
    return value;
}

Value Value::followed_by(const Value& tail, Budget& budget) const {
    return kind_ == Kind::string ? followed_by_text(tail, budget) : followed_by_items(tail, budget);
}

// Storage never moves, so views of it stay valid while it grows.
Value Value::followed_by_text(const Value& tail, Budget& budget) const {
    Value joined = marked(false);
    joined.set_extent(size() + tail.size(), weight() + tail.weight(), 0);

    const auto& buffer = as<std::string>();
    if (!growable_ || buffer.size() != weight() || buffer.capacity() < joined.weight()) {
        budget.touch(weight());
        joined.growable_ = true;
        joined.storage_ = std::make_shared<std::string>();
        joined.as<std::string>().reserve(joined.weight() * 3 / 2);
        joined.as<std::string>().append(text());
    }
    budget.touch(tail.weight());
    joined.as<std::string>().append(tail.text());
    return joined;
}

Value Value::followed_by_items(const Value& tail, Budget& budget) const {
    auto& buffer = as<std::vector<Value>>();
    const std::size_t count = size() + tail.size();
    budget.touch(tail.size() * sizeof(Value));

    // A tail no deeper than this list cannot contain it, so sharing storage makes no cycle.
    if (growable_ && buffer.size() == start_ + size() && buffer.capacity() >= start_ + count &&
        tail.depth() <= depth()) {
        Value joined = *this;
        joined.set_extent(count, weight() + tail.weight(), depth());
        for (const Value& item : tail.items()) {
            buffer.push_back(item);
        }
        return joined;
    }

    budget.touch(size() * sizeof(Value));
    check_items(count);
    std::vector<Value> copy;
    copy.reserve(count * 3 / 2);
    for (const Value* part : {this, &tail}) {
        copy.insert(copy.end(), part->items().begin(), part->items().end());
    }
    Value joined = list(std::move(copy), kind_);
    joined.growable_ = true;
    return joined;
}

void Value::require_defined() const {
    if (is_defined()) {
        return;
    }
    if (!storage_) {
        fail("a value is undefined");
    }
    if (marked_) {
        fail("{}", as<std::string>());
    }
    fail("'{}' is undefined", as<std::string>());
}

void Value::reject(std::string_view wanted) const {
    require_defined();
    fail("expected {}, not {}", wanted, type_name());
}

namespace {

constexpr std::size_t kSmallDict = 8;

std::size_t hash_of(const Value& key) {
    if (key.is(Kind::string)) {
        return std::hash<std::string_view>()(key.text());
    }
    if (key.is_number()) {
        return std::hash<double>()(key.as_float());
    }
    std::size_t hash = 0;
    if (key.has_items()) {
        for (const Value& item : key.items()) {
            hash = hash * 31 + hash_of(item);
        }
    }
    return hash;
}

bool equal_numbers(const Value& left, const Value& right) {
    if (left.is_integral() && right.is_integral()) {
        return left.as_int() == right.as_int();
    }
    if (left.as_float() != right.as_float()) {
        return false;
    }
    // The integer, if there is one, may have been rounded.
    const Value& whole = left.is_integral() ? left : right;
    return !whole.is_integral() ||
           (whole.as_float() < 0x1p127 && static_cast<Int>(whole.as_float()) == whole.as_int());
}

}  // namespace

void Dict::set(const Value& key, Value value) {
    const std::size_t position = position_of(key);
    if (position < size()) {
        entries_[position].value = std::move(value);
        return;
    }
    entries_.push_back({key, std::move(value)});
    if (size() * 2 <= slots_.size()) {
        index(position);
    } else if (size() > kSmallDict) {
        slots_.assign(size() * 4, 0);
        for (std::size_t each = 0; each < size(); ++each) {
            index(each);
        }
    }
}

const Value* Dict::find(const Value& key) const {
    const std::size_t position = position_of(key);
    return position < size() ? &entries_[position].value : nullptr;
}

std::size_t Dict::position_of(const Value& key) const {
    if (!is_hashable(key)) {
        fail("a {} cannot be a dict key", key.type_name());
    }
    if (slots_.empty()) {
        std::size_t position = 0;
        while (position < size() && !equal(entries_[position].key, key)) {
            ++position;
        }
        return position;
    }
    for (std::size_t slot = hash_of(key) % slots_.size(); slots_[slot] != 0;
         slot = (slot + 1) % slots_.size()) {
        if (equal(entries_[slots_[slot] - 1].key, key)) {
            return slots_[slot] - 1;
        }
    }
    return size();
}

void Dict::index(std::size_t position) {
    std::size_t slot = hash_of(entries_[position].key) % slots_.size();
    while (slots_[slot] != 0) {
        slot = (slot + 1) % slots_.size();
    }
    slots_[slot] = position + 1;
}

bool is_hashable(const Value& value) {
    if (value.is(Kind::tuple)) {
        return std::ranges::all_of(value.items(), is_hashable);
    }
    return !value.is(Kind::list) && !value.is(Kind::keys) && !value.is(Kind::items) &&
           !value.is(Kind::dict);
}

bool equal(const Value& left, const Value& right) {
    if (left.is_number() && right.is_number()) {
        return equal_numbers(left, right);
    }
    if (left.kind() != right.kind() || left.size() != right.size()) {
        return false;
    }
    switch (left.kind()) {
        case Kind::undefined:
        case Kind::none:
            return true;
        case Kind::string:
            return left.text() == right.text();
        case Kind::list:
        case Kind::tuple:
        case Kind::range:
            return std::ranges::equal(left.items(), right.items(), jinja::equal);
        case Kind::keys:
        case Kind::items:
            return std::ranges::is_permutation(left.items(), right.items(), jinja::equal);
        case Kind::dict:
            return std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
                const Value* other = right.entries().find(entry.key);
                return other != nullptr && equal(entry.value, *other);
            });
        default:
            return left.shares_contents_with(right);
    }
}

}  // namespace halfbyte::jinja
