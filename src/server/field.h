#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/meter.h"
#include "base/tokens.h"
#include "server/json_text.h"

namespace halfbyte {

inline constexpr int kNoLimit = std::numeric_limits<int>::max();

struct JsonWeight;
struct Limits;
class RequestBody;

/// The most that a request may have of something, and the flag that says so.
struct Cap {
    int most = kNoLimit;
    std::string_view flag;
};

/// A place in a request's JSON. Reading it as what it is not throws an ApiError that names it.
/// Null is the same as absent, and so is every member of an absent object.
class Field {
    // First, since its users need its type.
    auto first_items(int count) const {
        return std::views::iota(0, count) |
               std::views::transform([list = *this](int index) { return list.item(index); });
    }

public:
    /// The whole body of a local caller, who has no budget.
    explicit Field(const Json& body) : value_(&body) {}

    explicit operator bool() const { return value_ != nullptr; }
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
    int integer(int min, int max) const;
    int integer(int min, Cap cap) const;
    float number(float min, float max) const;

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
    RequestBody* body_ = nullptr;
};

/// A request's parsed body, and the account of all that is made from it.
class RequestBody {
public:
    /// Throws unless `text` is a JSON object that is within the limits and the budget.
    RequestBody(std::string_view text, const Limits& limits, const Requester& requester = {});
    RequestBody(const RequestBody&) = delete;
    RequestBody& operator=(const RequestBody&) = delete;
    ~RequestBody();

    Field root() { return {json_.get(), "", this}; }

    /// Of its tree.
    std::size_t bytes() const { return tree_bytes_; }

private:
    friend class Field;

    /// Adds the tree's size to `tally`, which must stay in proportion to the body.
    Json parse(std::string_view text, int max_depth, std::size_t& tally);
    void check_growth(std::size_t bytes, std::size_t floor) const;

    std::size_t text_bytes_;
    int growth_;
    Meter meter_;
    std::size_t tree_bytes_ = 0;
    std::size_t inner_bytes_ = 0;  // of the trees of JSON in its strings
    std::size_t template_values_ = 0;
    std::unique_ptr<Json> json_;
};

}  // namespace halfbyte
