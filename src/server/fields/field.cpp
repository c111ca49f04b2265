#include "server/fields/field.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

#include "base/json_weight.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "runtime/invalid_request.h"
#include "server/fields/request_body.h"

namespace halfbyte {
namespace {

/// A small body may be as dense as it likes: it may grow to this in a template.
constexpr std::size_t kTemplateFloorBytes = 48 << 20;
constexpr std::size_t kTemplateBytesPerValue = 128;

std::string cap_text(Cap cap) {
    return cap.flag.empty() ? std::to_string(cap.most) : fmt::format("{} ({})", cap.most, cap.flag);
}

bool asks_for_nothing(const Json& value) {
    return value.empty() || value == false || value == 0 ||
           (value.is_string() && value.get_ref<const std::string&>().empty());
}

bool is_integer_in(const Json& value, int min, int max) {
    if (!value.is_number()) {
        return false;
    }
    const auto number = value.get<double>();
    return number >= min && number <= max && number == std::floor(number);
}

}  // namespace

std::string describe_value(const Json& value) {
    if (value.is_structured()) {
        return fmt::format("an {}", value.type_name());
    }
    return value.is_string() ? "a string" : value.dump();
}

Field::Field(const Json* value, std::string name, RequestBody* body)
    : value_(value != nullptr && !value->is_null() ? value : nullptr),
      name_(std::move(name)),
      body_(body) {}

bool Field::is_string() const {
    return value_ != nullptr && value_->is_string();
}

bool Field::is_array() const {
    return value_ != nullptr && value_->is_array();
}

Field Field::operator[](std::string_view key) const {
    std::string name = member_prefix().append(key);
    if (value_ == nullptr) {
        return {nullptr, std::move(name), body_};
    }
    const auto member = object().find(key);
    body_->meter_.advance(sizeof(Field) * (1 + value_->size()));
    return {member == value_->end() ? nullptr : &*member, std::move(name), body_};
}

int Field::count_items(Cap cap) const {
    require(json().is_array(), "an array");
    limit_entries(cap);
    return static_cast<int>(value_->size());
}

Field Field::item(int index) const {
    if (is_string()) {
        return *this;
    }
    body_->meter_.advance(sizeof(Field));
    return {&(*value_)[index], fmt::format("{}[{}]", name_, index), body_};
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

int Field::integer(int min, Cap cap) const {
    require(is_integer_in(json(), min, cap.most),
            fmt::format("an integer from {} to {}", min, cap_text(cap)));
    return value_->get<int>();
}

std::optional<int> Field::optional_integer(int min, Cap cap) const {
    return value_ == nullptr ? std::nullopt : std::optional(integer(min, cap));
}

std::optional<double> Field::optional_number() const {
    if (value_ == nullptr) {
        return std::nullopt;
    }
    require(value_->is_number(), "a number");
    return value_->get<double>();
}

std::vector<TokenId> Field::token_ids(int end) const {
    require(json().is_array(), "an array of token ids");
    spend(value_->size() * sizeof(TokenId));
    std::vector<TokenId> ids;
    ids.reserve(value_->size());
    for (const Json& item : *value_) {
        if (!is_integer_in(item, 0, end - 1)) {
            refuse(fmt::format("must hold token ids from 0 to {}, but entry {} is {}", end - 1,
                               ids.size(), describe_value(item)));
        }
        ids.push_back(item.get<TokenId>());
    }
    return ids;
}

void Field::limit_entries(Cap cap) const {
    if (std::cmp_greater(json().size(), cap.most)) {
        refuse(fmt::format("has {} entries, over the limit of {}", value_->size(), cap_text(cap)));
    }
}

void Field::limit_bytes(Cap cap) const {
    if (std::cmp_greater(string().size(), cap.most)) {
        refuse(fmt::format("has {} bytes, over the limit of {}", string().size(), cap_text(cap)));
    }
}

Json Field::parse_string(int max_depth) const {
    try {
        Json json = body_->parse(string(), max_depth, body_->inner_bytes_);
        if (json.is_object()) {
            // The tree itself is charged already.
            const JsonWeight weight = Field(&json, name_, body_).weigh_for_template();
            spend(weight.copy_bytes() - weight.tree_bytes());
            return json;
        }
        dismantle(json);
        return nullptr;
    } catch (const JsonError&) {
        return nullptr;
    }
}

const Requester& Field::requester() const {
    return body_->meter_.requester();
}

void Field::spend(std::size_t bytes) const {
    body_->meter_.spend(bytes);
}

JsonWeight Field::weigh_for_template() const {
    const JsonWeight weight = weigh_json(json());
    body_->template_values_ += weight.values;
    body_->check_growth(body_->template_values_ * kTemplateBytesPerValue, kTemplateFloorBytes);
    return weight;
}

void Field::refuse(std::string_view problem, std::string code) const {
    throw InvalidRequest(name_, problem, std::move(code));
}

void Field::require(bool holds, std::string_view expected) const {
    if (!holds) {
        refuse(fmt::format("must be {}, but is {}", expected, describe_value(*value_)));
    }
}

void refuse_unless_empty(const Field& body, std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const Field field = body[name]; field && !asks_for_nothing(field.json())) {
            refuse_unsupported(field);
        }
    }
}

void refuse_unsupported(const Field& field, std::string_view what) {
    field.refuse(fmt::format("{}{}is not supported", what, what.empty() ? "" : " "),
                 kUnsupportedValue);
}

void refuse_type(const Field& object) {
    refuse_unsupported(object, fmt::format("of type \"{:.32}\"", object["type"].string()));
}

}  // namespace halfbyte
