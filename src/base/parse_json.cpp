#include "base/parse_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iterator>
#include <utility>
#include <vector>

#include "base/json_fields.h"
#include "base/json_weight.h"
#include "base/meter.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMaxQuotedBytes = 200;

struct ByteIterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    std::string_view::const_iterator place;

    char operator*() const { return *place; }
    bool operator==(const ByteIterator&) const = default;
};

/// Shows a meter the parser's progress, even inside one long string.
struct MeteredByte : ByteIterator {
    Meter* meter;

    MeteredByte& operator++() {
        ++place;
        meter->advance(1);
        return *this;
    }
};

/// Passes over indentation. That is half of a tokenizer.json, and the library reads it as slowly as
/// the rest.
struct UnindentedByte : ByteIterator {
    std::string_view::const_iterator end;

    UnindentedByte& operator++() {
        if (*place++ == '\n') {
            place = std::find_if(place, end, [](char byte) { return byte != ' '; });
        }
        return *this;
    }
};

/// An array or object that is being read.
struct OpenContainer {
    Json* json;
    const JsonStream* stream;
    std::string_view key;               // of the member that is being read
    std::vector<std::uint32_t> places;  // an open-addressed table of members, counted from 1

    Json::object_t& object() const { return json->get_ref<Json::object_t&>(); }

    /// It moves the values, which the library would copy.
    void reserve_members(std::size_t size) {
        Json::object_t old = std::exchange(object(), {});
        object().reserve(size);
        places.assign(size > kKeysWithoutTable ? 2 * size : 0, 0);
        for (auto& [name, value] : old) {
            member(name).second = std::move(value);
        }
    }

    /// It is added if it is new.
    Json::object_t::value_type& member(const std::string& name) {
        Json::object_t& members = object();
        if (members.size() == members.capacity()) {
            reserve_members(std::max(2 * members.size(), kKeysWithoutTable));
        }
        if (places.empty()) {
            return *members.emplace(name, nullptr).first;
        }
        for (std::size_t slot = std::hash<std::string>()(name);; ++slot) {
            std::uint32_t& place = places[slot % places.size()];
            if (place == 0) {
                members.emplace_back(name, nullptr);
                place = members.size();
            }
            if (auto& found = *(members.begin() + place - 1); found.first == name) {
                return found;
            }
        }
    }
};

/// The library's own builder searches an ordered object for each new key, and copies its values
/// whenever it grows: minutes of work for one text with many keys.
class JsonBuilder final : public nlohmann::json_sax<Json> {
public:
    /// Given the size of each container, it allocates no more than `weigh_json_text` says.
    JsonBuilder(const JsonRules& rules, std::deque<std::uint32_t> sizes)
        : rules_(rules), sizes_(std::move(sizes)) {}
    JsonBuilder(const JsonBuilder&) = delete;
    JsonBuilder& operator=(const JsonBuilder&) = delete;
    ~JsonBuilder() override { dismantle(root_); }

    template <class Iterator>
    Json parse(Iterator begin, Iterator end) {
        Json::sax_parse(begin, end, this, Json::input_format_t::json, /*strict=*/true,
                        rules_.comments);
        return std::move(root_);
    }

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
        open(Json::value_t::object).reserve_members(next_size());
        return true;
    }

    bool key(std::string& name) override {
        OpenContainer& parent = open_.back();
        if (parent.stream != nullptr) {
            streamed_key_ = name;
            return true;
        }
        auto& [kept_name, value] = parent.member(name);
        if (parent.json->size() > rules_.max_members) {
            throw JsonError(
                fmt::format("has an object with more than {} members", rules_.max_members),
                JsonError::Kind::members, 0);
        }
        parent.key = kept_name;
        member_ = &value;
        dismantle(value);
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
    Json& next_value() {
        if (open_.empty()) {
            return root_;
        }
        if (open_.back().stream != nullptr) {
            return streamed_entry_;
        }
        Json& parent = *open_.back().json;
        return parent.is_array() ? parent.get_ref<Json::array_t&>().emplace_back() : *member_;
    }

    bool end_value() {
        if (!open_.empty() && open_.back().stream != nullptr) {
            open_.back().stream->take(streamed_key_, streamed_entry_);
            streamed_key_.clear();
        }
        return true;
    }

    std::size_t next_size() { return opened_ < sizes_.size() ? sizes_[opened_++] : 0; }

    const JsonStream* find_stream(bool is_object) const {
        for (const JsonStream& stream : rules_.streams) {
            if (stream.is_object == is_object &&
                std::ranges::equal(stream.path, open_, {}, {}, &OpenContainer::key)) {
                return &stream;
            }
        }
        return nullptr;
    }

    bool add(Json value) {
        next_value() = std::move(value);
        return end_value();
    }

    OpenContainer& open(Json::value_t kind) {
        if (std::ssize(open_) >= rules_.max_depth) {
            throw JsonError(fmt::format("is nested deeper than the limit of {}", rules_.max_depth),
                            JsonError::Kind::depth, 0);
        }
        Json& json = next_value();
        if (json.type() == kind) {
            json.clear();  // so the entries of a stream reuse one allocation
        } else {
            json = Json(kind);
        }
        open_.push_back({&json, find_stream(json.is_object())});
        return open_.back();
    }

    bool close() {
        open_.pop_back();
        return end_value();
    }

    const JsonRules& rules_;
    std::deque<std::uint32_t> sizes_;
    std::size_t opened_ = 0;
    Json root_;
    std::vector<OpenContainer> open_;
    Json* member_ = nullptr;  // whose key came last
    std::string streamed_key_;
    Json streamed_entry_;
};

}  // namespace

Json parse_json(std::string_view text, const JsonRules& rules) {
    if (rules.streams.empty()) {
        return parse_json(text, rules, Requester());
    }
    try {
        // What is streamed needs no room, so nothing is counted first.
        return JsonBuilder(rules, {}).parse(UnindentedByte{{text.begin()}, text.end()},
                                            UnindentedByte{{text.end()}, text.end()});
    } catch (const JsonError&) {
        // The same error, with its true column.
        parse_json(text, {rules.max_depth, rules.max_members, rules.comments});
        throw;
    }
}

Json parse_json(std::string_view text, const JsonRules& rules, const Requester& requester) {
    Meter meter(requester, "");
    return JsonBuilder(rules, container_sizes(text, rules.max_depth, requester))
        .parse(MeteredByte{{text.begin()}, &meter}, MeteredByte{{text.end()}, &meter});
}

std::optional<Json> try_parse_json(std::string_view text, const JsonRules& rules) {
    try {
        return std::make_optional(parse_json(text, rules));
    } catch (const JsonError&) {
        return std::nullopt;
    }
}

}  // namespace halfbyte
