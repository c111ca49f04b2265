#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/json_text.h"
#include "base/requester.h"
#include "base/tokens.h"

namespace halfbyte {

inline constexpr int kNoLimit = std::numeric_limits<int>::max();

struct JsonWeight;
class RequestBody;

/// The most that a request may have of something, and the flag that says so.
struct Cap {
    int most = kNoLimit;
    std::string_view flag;
};

/// A place in a request's JSON. Reading it as what it is not throws an InvalidRequest that names
/// it. Null is the same as absent, and so is every member of an absent object.
class Field {
    // First, since its users need its type.
    auto first_items(int count) const {
        return std::views::iota(0, count) |
               std::views::transform([list = *this](int index) { return list.item(index); });
    }

public:
    explicit operator bool() const { return value_ != nullptr; }

    /// Such as "messages[0].role".
    const std::string& name() const { return name_; }

    /// What the names of its members begin with.
    std::string member_prefix() const { return name_.empty() ? "" : name_ + "."; }

    bool is_string() const;
    bool is_array() const;

    Field operator[](std::string_view key) const;

    // Ranges of Fields, each of which is made as it is reached.
    auto items(Cap cap = {}) const { return first_items(count_items(cap)); }
    auto items_or_none(Cap cap = {}) const { return first_items(*this ? count_items(cap) : 0); }

    /// A string stands for a list of itself.
    auto string_or_items(Cap cap = {}) const {
        return first_items(is_string() ? 1 : (*this ? count_items(cap) : 0));
    }

    const Json& json() const;
    const Json& object() const;
    const std::string& string() const;
    const std::string& one_of(std::initializer_list<std::string_view> words) const;
    bool boolean_or(bool fallback) const;
    int integer(int min, Cap cap = {}) const;

    // Nothing if it is absent.
    std::optional<int> optional_integer(int min, Cap cap = {}) const;
    std::optional<double> optional_number() const;

    /// Each is below `end`.
    std::vector<TokenId> token_ids(int end) const;

    /// Refuses an array or an object that has more.
    void limit_entries(Cap cap) const;

    /// Refuses a string that has more.
    void limit_bytes(Cap cap) const;

    /// The object that a string spells, or null if it spells none.
    Json parse_string(int max_depth) const;

    const Requester& requester() const;

    /// Charges memory that is about to be taken for this field, for as long as the body lives.
    void spend(std::size_t bytes) const;

    /// Refuses a field that would be too large as a template's variables.
    JsonWeight weigh_for_template() const;

    /// `problem` continues a sentence that begins with the field's name.
    [[noreturn]] void refuse(std::string_view problem, std::string code = {}) const;

private:
    friend class RequestBody;

    Field(const Json* value, std::string name, RequestBody* body);

    int count_items(Cap cap) const;
    Field item(int index) const;
    void require(bool holds, std::string_view expected) const;

    const Json* value_;
    std::string name_;
    RequestBody* body_;
};

/// For a refusal: "an array", "a string", "1.5".
std::string describe_value(const Json& value);

/// These members would change the answer, unless they ask for nothing.
void refuse_unless_empty(const Field& body, std::initializer_list<const char*> names);

[[noreturn]] void refuse_unsupported(const Field& field, std::string_view what = "");

/// For an object whose `type` is not supported.
[[noreturn]] void refuse_type(const Field& object);

}  // namespace halfbyte
