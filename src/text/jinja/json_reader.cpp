#include "text/jinja/json_reader.h"

#include <nlohmann/json.hpp>

#include "text/utf8.h"

namespace halfbyte::jinja {
namespace {

Value convert(const Json& json, int& depth) {
    const Descent descent(depth, kMaxNesting);
    MeteredRender::note_work(sizeof(Value));
    switch (json.type()) {
        case Json::value_t::boolean:
            return Value::boolean(json.get<bool>());
        case Json::value_t::number_integer:
            return Value::integer(json.get<std::int64_t>());
        case Json::value_t::number_unsigned:
            return Value::integer(json.get<std::uint64_t>());
        case Json::value_t::number_float:
            return Value::floating(json.get<double>());
        case Json::value_t::string:
            return Value::string(to_valid_utf8(json.get_ref<const std::string&>()));
        case Json::value_t::array: {
            check_size(json.size() * kItemBytes);
            std::vector<Value> items;
            items.reserve(json.size());
            for (const Json& item : json) {
                items.push_back(convert(item, depth));
            }
            return Value::list(std::move(items));
        }
        case Json::value_t::object: {
            Dict entries;
            entries.reserve(json.size());
            for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
                entries.set(Value::string(to_valid_utf8(key)), convert(item, depth));
            }
            return Value::dict(std::move(entries));
        }
        default:
            return Value::none();
    }
}

}  // namespace

std::size_t bytes_as_values(const JsonWeight& weight) {
    // A member grows most: it is two Values, a key on the heap and a part of the index.
    static_assert(sizeof(Value) <= 3 * sizeof(Json));
    return weight.text_bytes + 4 * weight.node_bytes;
}

Value from_json(const Json& json) {
    int depth = 0;
    return convert(json, depth);
}

}  // namespace halfbyte::jinja
