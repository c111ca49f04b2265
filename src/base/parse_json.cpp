#include "base/parse_json.h"

#include <nlohmann/json.hpp>

#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "base/json_fields.h"
#include "base/json_weight.h"
#include "base/meter.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMaxQuotedBytes = 200;

/// Shows a meter the parser's progress, even inside one long string.
struct MeteredByte {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    std::string_view::const_iterator place;
    Meter* meter;

    char operator*() const { return *place; }
    bool operator==(const MeteredByte&) const = default;

    MeteredByte& operator++() {
        ++place;
        meter->advance(1);
        return *this;
    }
};

/// The library's own builder searches an ordered object for each new key, and copies its values
/// whenever it grows: minutes of work for one text with many keys. This one is told each
/// container's size, so none grows.
class JsonBuilder : public nlohmann::json_sax<Json> {
public:
    JsonBuilder(int max_depth, std::deque<std::uint32_t> sizes)
        : max_depth_(max_depth), sizes_(std::move(sizes)) {}
    JsonBuilder(const JsonBuilder&) = delete;
    JsonBuilder& operator=(const JsonBuilder&) = delete;
    ~JsonBuilder() override { dismantle(root_); }

    Json take() { return std::move(root_); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(std::int64_t value) override { return add(value); }
    bool number_unsigned(std::uint64_t value) override { return add(value); }
    bool number_float(double value, const std::string& /*text*/) override { return add(value); }
    bool string(std::string& value) override { return add(value); }  // copied, to fit exactly
    bool binary(binary_t& /*value*/) override { return false; }

    bool start_array(std::size_t /*size*/) override {
        open(Json::value_t::array).json->get_ref<Json::array_t&>().reserve(next_size());
        return true;
    }

    bool start_object(std::size_t /*size*/) override {
        Container& object = open(Json::value_t::object);
        const std::size_t size = next_size();
        object.json->get_ref<Json::object_t&>().reserve(size);
        object.places.resize(size > kKeysWithoutTable ? 2 * size : 0);
        return true;
    }

    bool key(std::string& name) override {
        member_ = &open_.back().member(name);
        dismantle(*member_);
        return true;
    }

    bool end_array() override { return close(); }
    bool end_object() override { return close(); }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const Json::exception& error) override {
        const bool syntax = dynamic_cast<const Json::parse_error*>(&error) != nullptr;
        throw JsonError(
            fmt::format("is not valid JSON: {}", reason_of(error).substr(0, kMaxQuotedBytes)),
            syntax ? JsonError::Kind::syntax : JsonError::Kind::large_number, position);
    }

private:
    struct Container {
        Json* json;
        std::vector<std::uint32_t> places;  // an open-addressed table of members, counted from 1

        Json& member(const std::string& name) {
            auto& object = json->get_ref<Json::object_t&>();
            // Comments can make a size wrong, and so fill the table.
            if (object.size() + 1 >= places.size()) {
                return object[name];
            }
            for (std::size_t slot = std::hash<std::string>()(name);; ++slot) {
                std::uint32_t& place = places[slot % places.size()];
                if (place == 0) {
                    object.emplace_back(name, nullptr);
                    place = object.size();
                }
                if (auto& [key, value] = *(object.begin() + place - 1); key == name) {
                    return value;
                }
            }
        }
    };

    Json& next_value() {
        if (open_.empty()) {
            return root_;
        }
        Json& parent = *open_.back().json;
        return parent.is_array() ? parent.get_ref<Json::array_t&>().emplace_back() : *member_;
    }

    std::size_t next_size() { return opened_ < sizes_.size() ? sizes_[opened_++] : 0; }

    bool add(Json value) {
        next_value() = std::move(value);
        return true;
    }

    Container& open(Json::value_t kind) {
        if (std::ssize(open_) >= max_depth_) {
            throw JsonError(fmt::format("is nested deeper than the limit of {}", max_depth_),
                            JsonError::Kind::depth, 0);
        }
        Json& json = next_value() = Json(kind);
        open_.push_back({&json});
        return open_.back();
    }

    bool close() {
        open_.pop_back();
        return true;
    }

    int max_depth_;
    std::deque<std::uint32_t> sizes_;
    std::size_t opened_ = 0;
    Json root_;
    std::vector<Container> open_;
    Json* member_ = nullptr;  // whose key came last
};

}  // namespace

Json parse_json(std::string_view text, const JsonRules& rules) {
    return parse_json(text, rules, Requester());
}

Json parse_json(std::string_view text, const JsonRules& rules, const Requester& requester) {
    JsonBuilder builder(rules.max_depth, container_sizes(text, rules.max_depth, requester));
    Meter meter(requester, "");
    Json::sax_parse(MeteredByte{text.begin(), &meter}, MeteredByte{text.end(), &meter}, &builder,
                    Json::input_format_t::json, /*strict=*/true, rules.comments);
    return builder.take();
}

std::optional<Json> try_parse_json(std::string_view text, const JsonRules& rules) {
    try {
        return std::make_optional(parse_json(text, rules));
    } catch (const JsonError&) {
        return std::nullopt;
    }
}

}  // namespace halfbyte
