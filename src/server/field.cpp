#include "server/field.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

#include "base/json_weight.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "server/api_error.h"
#include "server/request_limits.h"

namespace halfbyte {
namespace {

/// A small body may be as dense as it likes: it may grow to these, as a tree and in a template.
constexpr std::size_t kTreeFloorBytes = 8 << 20;
constexpr std::size_t kTemplateFloorBytes = 48 << 20;
constexpr std::size_t kTemplateBytesPerValue = 128;

std::string limit_text(Cap cap) {
    return cap.flag.empty() ? fmt::format("the limit of {}", cap.most)
                            : fmt::format("the limit of {} ({})", cap.most, cap.flag);
}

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
    std::string name = name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
    if (value_ == nullptr) {
        return {nullptr, std::move(name), body_};
    }
    const auto member = object().find(key);
    if (body_ != nullptr) {
        body_->meter_.advance(sizeof(Field) * (1 + value_->size()));
    }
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
    if (body_ != nullptr) {
        body_->meter_.advance(sizeof(Field));
    }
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

int Field::integer(int min, int max) const {
    require(is_integer_in(json(), min, max), fmt::format("an integer from {} to {}", min, max));
    return value_->get<int>();
}

int Field::integer(int min, Cap cap) const {
    require(is_integer_in(json(), min, cap.most),
            fmt::format("an integer from {} to {} ({})", min, cap.most, cap.flag));
    return value_->get<int>();
}

float Field::number(float min, float max) const {
    require(json().is_number() && value_->get<double>() >= min && value_->get<double>() <= max,
            fmt::format("a number from {} to {}", min, max));
    return value_->get<float>();
}

std::vector<TokenId> Field::token_ids(int end) const {
    require(json().is_array(), "an array of token ids");
    spend(value_->size() * sizeof(TokenId));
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

void Field::limit_entries(Cap cap) const {
    if (std::cmp_greater(json().size(), cap.most)) {
        refuse(fmt::format("has {} entries, over {}", value_->size(), limit_text(cap)));
    }
}

void Field::limit_bytes(Cap cap) const {
    if (std::cmp_greater(string().size(), cap.most)) {
        refuse(fmt::format("has {} bytes, over {}", string().size(), limit_text(cap)));
    }
}

Json Field::parse_string(int max_depth) const {
    if (body_ == nullptr) {
        return parse_object(string(), max_depth);
    }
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
    static const Requester local;
    return body_ != nullptr ? body_->meter_.requester() : local;
}

void Field::spend(std::size_t bytes) const {
    if (body_ != nullptr) {
        body_->meter_.spend(bytes);
    }
}

JsonWeight Field::weigh_for_template() const {
    const JsonWeight weight = weigh_json(json());
    if (body_ != nullptr) {
        body_->template_values_ += weight.values;
        body_->check_growth(body_->template_values_ * kTemplateBytesPerValue, kTemplateFloorBytes);
    }
    return weight;
}

void Field::refuse(std::string_view problem, std::string code) const {
    throw ApiError(400, fmt::format("'{}' {}.", name_, problem), name_, std::move(code));
}

void Field::require(bool holds, std::string_view expected) const {
    if (!holds) {
        refuse(fmt::format("must be {}, but is {}", expected, describe(*value_)));
    }
}

RequestBody::RequestBody(std::string_view text, const Limits& limits, const Requester& requester)
    : text_bytes_(text.size()),
      growth_(limits.json_growth),
      meter_(requester, "reading the request") {
    try {
        json_ = std::make_unique<Json>(parse(text, limits.json_depth, tree_bytes_));
    } catch (const JsonError& error) {
        throw ApiError(
            400, fmt::format("The request's body {}{}.", error.what(),
                             error.kind == JsonError::Kind::depth ? " (--max-json-depth)" : ""));
    }
    if (!json_->is_object()) {
        dismantle(*json_);
        throw ApiError(400, fmt::format("The request's body must be a JSON object, but is {}.",
                                        describe(*json_)));
    }
}

RequestBody::~RequestBody() {
    dismantle(*json_);
}

Json RequestBody::parse(std::string_view text, int max_depth, std::size_t& tally) {
    const JsonWeight weight = weigh_json_text(text, max_depth, meter_.requester());
    tally += weight.tree_bytes();
    check_growth(tally + weight.parser_bytes, kTreeFloorBytes);

    meter_.spend(weight.tree_bytes() + weight.parser_bytes);
    Json json = parse_json(text, {max_depth}, meter_.requester());
    meter_.refund(weight.parser_bytes);
    return json;
}

void RequestBody::check_growth(std::size_t bytes, std::size_t floor) const {
    if (bytes > std::max(growth_ * text_bytes_, floor)) {
        throw ApiError(400, fmt::format("The request's body is too dense: reading it would take {} "
                                        "times its size, over the limit of {} (--max-json-growth).",
                                        (bytes + text_bytes_ - 1) / text_bytes_, growth_));
    }
}

}  // namespace halfbyte
