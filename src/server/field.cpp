#include "server/field.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <unordered_map>
#include <utility>

#include "base/strings.h"
#include "server/api_error.h"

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
        const std::string_view reason = error.what();
        fail("is not valid JSON: {}", reason.substr(reason.find("] ") + 2, kMaxQuotedBytes));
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

std::string describe(const Json& value) {
    if (value.is_structured()) {
        return fmt::format("an {}", value.type_name());
    }
    return value.is_string() ? "a string" : value.dump();
}

bool is_integer_in(const Json& value, int min, int max) {
    if (!value.is_number()) {
        return false;
    }
    const auto number = value.get<double>();
    return number >= min && number <= max && number == std::floor(number);
}

}  // namespace

Field::Field(const Json* value, std::string name)
    : value_(value != nullptr && !value->is_null() ? value : nullptr), name_(std::move(name)) {}

bool Field::is_string() const {
    return value_ != nullptr && value_->is_string();
}

bool Field::is_array() const {
    return value_ != nullptr && value_->is_array();
}

Field Field::operator[](std::string_view key) const {
    std::string name = name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
    if (value_ == nullptr) {
        return {nullptr, std::move(name)};
    }
    const auto member = object().find(key);
    return {member == value_->end() ? nullptr : &*member, std::move(name)};
}

std::vector<Field> Field::items(int at_most) const {
    require(json().is_array(), "an array");
    limit_entries(at_most);
    std::vector<Field> items;
    items.reserve(value_->size());
    for (const Json& item : *value_) {
        items.push_back({&item, fmt::format("{}[{}]", name_, items.size())});
    }
    return items;
}

std::vector<Field> Field::items_or_none(int at_most) const {
    return value_ == nullptr ? std::vector<Field>() : items(at_most);
}

const Json& Field::json() const {
    if (value_ == nullptr) {
        refuse("is required");
    }
    return *value_;
}

const Json& Field::object() const {
    require(json().is_object(), "an object");
    return *value_;
}

const std::string& Field::string() const {
    require(json().is_string(), "a string");
    return value_->get_ref<const std::string&>();
}

const std::string& Field::one_of(std::initializer_list<std::string_view> words) const {
    if (!is_among(string(), words)) {
        refuse(fmt::format(R"(must be "{}" or "{}")",
                           fmt::join(words.begin(), words.end() - 1, R"(", ")"), words.end()[-1]));
    }
    return string();
}

bool Field::boolean_or(bool fallback) const {
    if (value_ == nullptr) {
        return fallback;
    }
    require(value_->is_boolean(), "true or false");
    return value_->get<bool>();
}

int Field::integer(int min, int max) const {
    require(is_integer_in(json(), min, max), fmt::format("an integer from {} to {}", min, max));
    return value_->get<int>();
}

float Field::number(float min, float max) const {
    require(json().is_number() && value_->get<double>() >= min && value_->get<double>() <= max,
            fmt::format("a number from {} to {}", min, max));
    return value_->get<float>();
}

std::vector<TokenId> Field::token_ids(int end) const {
    require(json().is_array(), "an array of token ids");
    std::vector<TokenId> ids;
    ids.reserve(value_->size());
    for (const Json& item : *value_) {
        if (!is_integer_in(item, 0, end - 1)) {
            refuse(fmt::format("must hold token ids from 0 to {}, but entry {} is {}", end - 1,
                               ids.size(), describe(item)));
        }
        ids.push_back(item.get<TokenId>());
    }
    return ids;
}

void Field::limit_entries(int at_most) const {
    if (std::cmp_greater(json().size(), at_most)) {
        refuse(fmt::format("has {} entries, over the limit of {}", value_->size(), at_most));
    }
}

void Field::refuse(std::string_view problem, std::string code) const {
    throw ApiError(400, fmt::format("'{}' {}.", name_, problem), name_, std::move(code));
}

void Field::require(bool holds, std::string_view expected) const {
    if (!holds) {
        refuse(fmt::format("must be {}, but is {}", expected, describe(*value_)));
    }
}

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

RequestBody::RequestBody(std::string_view text, int max_depth) {
    try {
        json_ = std::make_unique<Json>(parse_client_json(text, max_depth));
    } catch (const Error& error) {
        throw ApiError(400, fmt::format("The request's body {}.", error.what()));
    }
    if (!json_->is_object()) {
        throw ApiError(400, fmt::format("The request's body must be a JSON object, but is {}.",
                                        describe(*json_)));
    }
}

RequestBody::~RequestBody() = default;

std::string to_text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace halfbyte
