#include "server/json_text.h"

#include <nlohmann/json.hpp>

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/json_fields.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMaxQuotedBytes = 200;

/// The library's own builder searches an ordered object for each new key, and copies its values
/// whenever it grows: minutes of work for one body with many keys.
class JsonBuilder : public nlohmann::json_sax<Json> {
public:
    explicit JsonBuilder(int max_depth) : max_depth_(max_depth), open_(1) {}

    Json take() { return std::move(open_.front().values.front()); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(std::int64_t value) override { return add(value); }
    bool number_unsigned(std::uint64_t value) override { return add(value); }
    bool number_float(double value, const std::string& /*text*/) override { return add(value); }
    bool string(std::string& value) override { return add(std::move(value)); }
    bool binary(binary_t& /*value*/) override { return false; }

    bool start_array(std::size_t /*size*/) override { return open(); }
    bool end_array() override { return add(close().values); }

    bool start_object(std::size_t /*size*/) override { return open(); }

    bool key(std::string& name) override {
        open_.back().keys.push_back(std::move(name));
        return true;
    }

    bool end_object() override {
        auto [keys, values] = close();
        Json::object_t object;
        object.reserve(keys.size());
        std::unordered_map<std::string_view, Json*> seen;
        for (std::size_t i = 0; i < keys.size(); ++i) {
            Json*& slot = seen[keys[i]];
            if (slot == nullptr) {
                slot = &object.emplace_back(keys[i], nullptr).second;
            }
            *slot = std::move(values[i]);
        }
        return add(std::move(object));
    }

    bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                     const Json::exception& error) override {
        fail("is not valid JSON: {}", reason_of(error).substr(0, kMaxQuotedBytes));
    }

private:
    struct Container {
        std::vector<std::string> keys;
        Json::array_t values;
    };

    bool add(Json value) {
        open_.back().values.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (std::ssize(open_) > max_depth_) {
            fail("is nested deeper than the limit of {}", max_depth_);
        }
        open_.emplace_back();
        return true;
    }

    Container close() {
        Container container = std::move(open_.back());
        open_.pop_back();
        return container;
    }

    int max_depth_;
    std::vector<Container> open_;
};

}  // namespace

Json parse_client_json(std::string_view text, int max_depth) {
    JsonBuilder builder(max_depth);
    Json::sax_parse(text, &builder);
    return builder.take();
}

Json parse_object(std::string_view text, int max_depth) {
    try {
        Json json = parse_client_json(text, max_depth);
        return json.is_object() ? std::move(json) : Json();
    } catch (const Error&) {
        return nullptr;
    }
}

std::string to_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace halfbyte
