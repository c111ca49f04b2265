#include "fuzz/json_mutator.h"

#include <utility>

namespace halfbyte::fuzz {
namespace {

const Json& edge_values() {
    static const Json values = Json::parse(R"([
        null, true, false, "", "\u0000", "é😀", [], {}, [[]], [{}], [null], 0, -0.0, 1, -1, 2, 31, 32,
        255, 1000, 65536, 16777215, 2147483647, 2147483648, -2147483649, 9007199254740993,
        9223372036854775807, -9223372036854775808, 18446744073709551615, 0.5, 1e-7, 1e39, 5e-324,
        1.7976931348623157e308, -1.7976931348623157e308])");
    return values;
}

}  // namespace

JsonMutator::JsonMutator(const Inputs& seeds, ChangeText change_text)
    : change_text_(std::move(change_text)) {
    seen_[""].push_back(Json::object());
    for (const std::string& seed : seeds) {
        Json document = described(seed);
        std::vector<Place> places;
        list_places(document, "", places);
        for (const auto& [value, key] : places) {
            seen_[key].push_back(*value);
        }
    }
}

void JsonMutator::mutate(Json& document, unsigned seed) {
    random_.seed(seed);
    std::vector<Place> places;
    list_places(document, "", places);
    const auto& [value, key] = any_of(places);
    switch (value == &document ? 0 : random_() % 10) {
        case 9:
            *value = any_of(edge_values());
            break;
        case 8:
            *value = Json(*any_of(places).value);
            break;
        case 7:
        case 6:
            *value = value_seen_under(key);
            break;
        default:
            change_inside(*value, key);
    }
}

/// A long string is listed many times, since it has as much to change as many small values.
void JsonMutator::list_places(Json& value, const std::string& key, std::vector<Place>& places) {
    const std::size_t bytes = value.is_string() ? value.get_ref<const std::string&>().size() : 0;
    places.insert(places.end(), 1 + bytes / 8, {&value, key});
    if (value.is_structured()) {
        for (auto part = value.begin(); part != value.end(); ++part) {
            list_places(*part, value.is_object() ? part.key() : key + "[]", places);
        }
    }
}

void JsonMutator::change_inside(Json& value, const std::string& key) {
    if (value.is_object()) {
        change_object(value, key);
    } else if (value.is_array()) {
        auto& items = value.get_ref<Json::array_t&>();
        const auto place = items.begin() + random_() % (items.size() + 1);
        if (place != items.end() && random_() % 2 == 0) {
            items.erase(place);
        } else {
            items.insert(place, value_seen_under(key + "[]"));
        }
    } else if (value.is_string() && random_() % 4 != 0) {
        change_text_(value.get_ref<std::string&>());
    } else if (value.is_number_integer()) {
        const auto number = value.get<std::uint64_t>();
        const Json near = {number + 1, number - 1, number * 2, number / 2, random_() % 64};
        value = any_of(near).get<std::int64_t>();
    } else {
        value = value.is_boolean() ? Json(!value.get<bool>()) : value_seen_under(key);
    }
}

void JsonMutator::change_object(Json& object, const std::string& key) {
    const unsigned change = object.empty() ? 0 : random_() % 8;
    if (change < 5) {
        const Json donor = value_seen_under(key);
        if (donor.is_object() && !donor.empty()) {
            const auto& [name, value] = any_of(donor.get_ref<const Json::object_t&>());
            object[name] = value;
        }
        return;
    }
    auto [old_name, value] = any_of(object.get_ref<Json::object_t&>());
    object.erase(old_name);
    if (change == 7) {
        std::string name = old_name;
        change_text_(name);
        object[name] = std::move(value);
    }
}

Json JsonMutator::value_seen_under(const std::string& key) {
    const auto found = seen_.find(key);
    return any_of(found != seen_.end() && random_() % 4 != 0 ? found->second
                                                             : any_of(seen_).second);
}

}  // namespace halfbyte::fuzz
