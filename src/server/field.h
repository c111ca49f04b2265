#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/tokens.h"
#include "server/json_text.h"

namespace halfbyte {

inline constexpr int kNoLimit = std::numeric_limits<int>::max();

/// A place in a request's JSON. Reading it as what it is not throws an ApiError that names it.
/// Null is the same as absent, and so is every member of an absent object.
class Field {
public:
    /// The whole body.
    explicit Field(const Json& body) : value_(&body) {}

    explicit operator bool() const { return value_ != nullptr; }
    bool is_string() const;
    bool is_array() const;

    Field operator[](std::string_view key) const;
    std::vector<Field> items(int at_most = kNoLimit) const;
    std::vector<Field> items_or_none(int at_most = kNoLimit) const;

    const Json& json() const;
    const Json& object() const;
    const std::string& string() const;
    const std::string& one_of(std::initializer_list<std::string_view> words) const;
    bool boolean_or(bool fallback) const;
    int integer(int min, int max) const;
    float number(float min, float max) const;

    /// Each is below `end`.
    std::vector<TokenId> token_ids(int end) const;

    /// Refuses an array or an object that has more.
    void limit_entries(int at_most) const;

    /// Refuses a string that has more.
    void limit_bytes(std::size_t at_most) const;

    /// `problem` continues a sentence that begins with the field's name.
    [[noreturn]] void refuse(std::string_view problem, std::string code = {}) const;

private:
    Field(const Json* value, std::string name);

    void require(bool holds, std::string_view expected) const;

    const Json* value_;
    std::string name_;
};

/// A request's parsed body.
class RequestBody {
public:
    /// Throws unless `text` is a JSON object.
    RequestBody(std::string_view text, int max_depth);
    ~RequestBody();

    Field root() const { return Field(*json_); }

private:
    std::unique_ptr<Json> json_;
};

}  // namespace halfbyte
