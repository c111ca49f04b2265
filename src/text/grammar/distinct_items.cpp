#include "text/grammar/distinct_items.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "base/parse_json.h"
#include "text/grammar/constant.h"

namespace halfbyte::grammar {
namespace {

// Comparing items recurses, so those that are deeper all count as the same.
constexpr int kDeepestItem = 128;

void list_scalars(const Json& value, std::vector<std::string>& strings,
                  std::vector<double>& numbers) {
    if (value.is_string()) {
        strings.push_back(value.get<std::string>());
    } else if (value.is_number()) {
        numbers.push_back(value.get<double>());
    } else if (value.is_structured()) {
        for (const auto& [key, part] : value.items()) {
            if (value.is_object()) {
                strings.push_back(key);
            }
            list_scalars(part, strings, numbers);
        }
    }
}

}  // namespace

bool DistinctItems::are_safe() const {
    return std::ranges::all_of(arrays_,
                               [](const Array& array) { return !array.earlier || array.differs; });
}

std::size_t DistinctItems::own_bytes() const {
    std::size_t bytes = 2 * scalar_.size();
    for (const Array& array : arrays_) {
        bytes += 2 * (sizeof(Array) + array.text.size()) +
                 (array.earlier ? array.earlier->size() * sizeof(Items::value_type) : 0);
    }
    return bytes;
}

std::size_t DistinctItems::shared_bytes() const {
    std::size_t bytes = 0;
    for (const Array& array : arrays_) {
        bytes += array.earlier_bytes;
    }
    return bytes;
}

/// `holds` says whether an earlier item has what was just read.
template <class Holds>
void DistinctItems::compare(const Holds& holds) {
    for (Array& array : arrays_) {
        array.differs =
            array.differs || !array.earlier ||
            std::ranges::none_of(*array.earlier, [&](const auto& item) { return holds(*item); });
    }
}

bool DistinctItems::read_inside(char byte) {
    if (in_string_) {
        read_in_string(byte);
    } else if (byte == '<') {
        *this = {};  // It was a raw string that only began as an array does.
    } else if (arrays_.back().depth == 0 && (byte == ',' || byte == ']')) {
        return end_item(byte);
    } else {
        read_between_strings(byte);
    }
    for (Array& array : arrays_) {
        array.text += byte;
    }
    return true;
}

void DistinctItems::read_in_string(char byte) {
    if (!escape_.empty() || byte == '\\') {
        escape_ += byte;
        const Json meant = Json::parse('"' + escape_ + '"', nullptr, false);
        if (!meant.is_string() && escape_.size() < std::string_view("\\ud800\\udc00").size()) {
            return;
        }
        scalar_ += meant.is_string() ? meant.get<std::string>() : "";
        escape_.clear();
    } else if (byte == '"') {
        in_string_ = false;
    } else {
        scalar_ += byte;
    }

    compare([&](const Item& item) {
        const auto found = std::ranges::lower_bound(item.strings, scalar_);
        return found != item.strings.end() &&
               (in_string_ ? found->starts_with(scalar_) : *found == scalar_);
    });
    if (!in_string_) {
        scalar_.clear();
    }
}

void DistinctItems::read_between_strings(char byte) {
    if (std::string_view("0123456789+-.eE").find(byte) != std::string_view::npos) {
        scalar_ += byte;
        return;
    }
    double number = 0;
    if (std::from_chars(scalar_.data(), scalar_.data() + scalar_.size(), number).ec ==
        std::errc()) {
        compare([&](const Item& item) { return std::ranges::binary_search(item.numbers, number); });
    }
    scalar_.clear();

    in_string_ = byte == '"';
    for (Array& array : arrays_) {
        array.depth += (byte == '[' || byte == '{' ? 1 : 0) - (byte == ']' || byte == '}' ? 1 : 0);
        array.deepest = std::max(array.deepest, array.depth);
    }
}

bool DistinctItems::end_item(char byte) {
    const Array array = std::move(arrays_.back());
    arrays_.pop_back();

    Item item;
    if (array.deepest <= kDeepestItem) {
        const std::optional<Json> value = try_parse_json(array.text);
        if (!value) {
            return read(byte);  // The array is empty, or was a raw string.
        }
        item.identity = identity_of(*value);
        list_scalars(*value, item.strings, item.numbers);
        std::ranges::sort(item.strings);
        std::ranges::sort(item.numbers);
    }
    const auto is_same = [&](const auto& other) { return other->identity == item.identity; };
    if (array.earlier && std::ranges::any_of(*array.earlier, is_same)) {
        return false;
    }

    // For an outer array the byte is one like any other.
    read(byte);
    scalar_.clear();
    if (byte == ',') {
        const std::size_t bytes = 2 * (sizeof(Item) + 2 * item.identity.size()) +
                                  item.strings.capacity() * 2 * sizeof(std::string) +
                                  item.numbers.capacity() * sizeof(double);
        Items items = array.earlier ? *array.earlier : Items();
        items.push_back(std::make_shared<const Item>(std::move(item)));
        arrays_.push_back(
            {std::make_shared<const Items>(std::move(items)), array.earlier_bytes + bytes});
    }
    return true;
}

}  // namespace halfbyte::grammar
