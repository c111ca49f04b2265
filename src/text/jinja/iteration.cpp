#include "text/jinja/iteration.h"

#include <utility>

#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

Cursor iterate_text(const Value& text, Budget& budget) {
    return [text, &budget, offset = std::size_t{0}]() mutable -> std::optional<Value> {
        const std::string_view rest = text.text().substr(offset);
        if (rest.empty()) {
            return std::nullopt;
        }
        budget.step();
        const std::string_view character = rest.substr(0, byte_offset(rest, 1));
        offset += character.size();
        return Value::string(character);
    };
}

Cursor iterate_container(const Value& container, Budget& budget) {
    return [container, &budget, index = std::size_t{0}]() mutable -> std::optional<Value> {
        if (index == container.size()) {
            return std::nullopt;
        }
        budget.touch(kItemBytes);
        return container.is(Kind::dict) ? container.entries().begin()[index++].key
                                        : container.items()[index++];
    };
}

}  // namespace

bool is_iterable(const Value& value) {
    return !value.is_defined() || value.is(Kind::loop) ||
           (value.kind() >= Kind::string && value.kind() <= Kind::iterator);
}

std::size_t length_of(const Value& value) {
    if (value.is(Kind::loop)) {
        return value.as<Loop>().length();
    }
    if (!is_iterable(value) || value.is(Kind::iterator)) {
        value.reject("something with a length");
    }
    return value.size();
}

Cursor iterate(const Value& iterable, Budget& budget) {
    if (!is_iterable(iterable) || iterable.is(Kind::loop)) {
        iterable.reject("something to iterate over");
    }
    if (iterable.is(Kind::string)) {
        return iterate_text(iterable, budget);
    }
    if (iterable.is(Kind::iterator)) {
        return [iterable, &budget] {
            const Descent descent = budget.descend();
            budget.touch(kItemBytes);
            return iterable.as<Cursor>()();
        };
    }
    return iterate_container(iterable, budget);
}

std::vector<Value> collect(const Value& iterable, Budget& budget) {
    std::vector<Value> items;
    std::size_t weight = 0;
    const Cursor next = iterate(iterable, budget);
    while (auto item = next()) {
        weight += kItemBytes + item->weight();
        check_size(weight);
        items.push_back(std::move(*item));
    }
    return items;
}

Value make_iterator(Cursor cursor, int depth) {
    return Value::object(Kind::iterator, std::make_shared<Cursor>(std::move(cursor)), depth);
}

Loop::Loop(Cursor source, int level, Recursion recursion)
    : source_(std::move(source)), level_(level), recursion_(std::move(recursion)) {}

bool Loop::advance() {
    if (!has_next()) {
        return false;
    }
    previous_ = std::exchange(current_, std::move(ahead_.front()));
    ahead_.pop_front();
    ++count_;
    return true;
}

void Loop::close() {
    source_ = nullptr;
    recursion_ = nullptr;
    previous_ = current_ = watched_ = Value();
    ahead_.clear();
}

std::size_t Loop::length() {
    require_open();
    while (read_ahead()) {
        check_items(ahead_.size());
    }
    return count_ + ahead_.size();
}

std::optional<Value> Loop::field(std::string_view name) {
    require_open();
    const int from_zero = name.ends_with('0') ? 1 : 0;
    const std::string_view counter = name.substr(0, name.size() - from_zero);
    if (counter == "index") {
        return Value::integer(count_ - from_zero);
    }
    if (counter == "revindex") {
        return Value::integer(length() - count_ + 1 - from_zero);
    }
    if (counter == "depth") {
        return Value::integer(level_ + 1 - from_zero);
    }
    if (name == "first") {
        return Value::boolean(count_ == 1);
    }
    if (name == "last") {
        return Value::boolean(!has_next());
    }
    if (name == "length") {
        return Value::integer(length());
    }
    if (name == "previtem") {
        return count_ > 1 ? previous_ : Value::undefined("there is no previous item");
    }
    if (name == "nextitem") {
        return has_next() ? ahead_.front() : Value::undefined("there is no next item");
    }
    return std::nullopt;
}

Value Loop::cycle(std::span<const Value> choices) const {
    require_open();
    if (choices.empty()) {
        fail("'cycle' needs something to cycle through");
    }
    return choices[(count_ - 1) % choices.size()];
}

bool Loop::changed(const Value& watched) {
    require_open();
    return !equal(std::exchange(watched_, watched), watched);
}

Value Loop::recurse(const Value& iterable) const {
    require_open();
    if (!recursion_) {
        fail("only a loop marked 'recursive' can be called");
    }
    return recursion_(iterable);
}

void Loop::require_open() const {
    if (!source_) {
        fail("using 'loop' after its loop has ended is not supported");
    }
}

bool Loop::read_ahead() {
    auto item = source_();
    if (item) {
        ahead_.push_back(std::move(*item));
    }
    return item.has_value();
}

bool Loop::has_next() {
    return !ahead_.empty() || read_ahead();
}

}  // namespace halfbyte::jinja
