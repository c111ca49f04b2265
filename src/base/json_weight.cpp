#include "base/json_weight.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <vector>

#include "base/meter.h"

namespace halfbyte {
namespace {

constexpr std::size_t kInlineTextBytes = 15;

/// The library's lexer keeps all that it has read since a string or a number last began, and an
/// error's message copies that several times, with each control character spelled as <U+000A>.
constexpr std::size_t kCopiesOfLastToken = 6;
constexpr std::size_t kSpelledControlBytes = 8;

void weigh_string(std::size_t size, bool is_key, JsonWeight& weight) {
    weight.node_bytes += is_key ? 0 : heap_bytes(sizeof(std::string));
    weight.text_bytes += size > kInlineTextBytes ? heap_bytes(size + 1) : 0;
}

void weigh_container(std::size_t entries, bool is_object, JsonWeight& weight) {
    const std::size_t each = is_object ? sizeof(Json::object_t::value_type) : sizeof(Json);
    weight.node_bytes += heap_bytes(sizeof(Json::array_t)) + heap_bytes(entries * each);
    weight.values += entries;
}

void weigh_value(const Json& json, JsonWeight& weight) {
    if (json.is_string()) {
        weigh_string(json.get_ref<const std::string&>().size(), false, weight);
    } else if (json.is_array()) {
        weigh_container(json.size(), false, weight);
        for (const Json& item : json) {
            weigh_value(item, weight);
        }
    } else if (json.is_object()) {
        weigh_container(json.size(), true, weight);
        for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
            weigh_string(key.size(), true, weight);
            weigh_value(member, weight);
        }
    }
}

/// Follows a text's brackets, commas and quotes, and leaves judging them to the parser.
class JsonOutline {
public:
    JsonOutline(std::string_view text, const Requester& requester, std::deque<std::uint32_t>* sizes)
        : text_(text), meter_(requester, ""), sizes_(sizes) {}

    JsonWeight scan(int max_depth) {
        while (place_ < text_.size() && std::ssize(open_) <= max_depth) {
            take(next_byte());
        }
        while (!open_.empty()) {
            close();
        }
        begin_token();
        weight_.parser_bytes += kCopiesOfLastToken * longest_token_;
        return weight_;
    }

private:
    struct Container {
        bool is_object;
        std::size_t index;
        std::size_t entries = 0;
    };

    unsigned char next_byte() {
        meter_.advance(1);
        return text_[place_++];
    }

    void take(unsigned char byte) {
        token_bytes_ += byte < ' ' ? kSpelledControlBytes : 1;
        if (byte <= ' ') {
            return;
        }
        const unsigned char before = std::exchange(last_, byte);
        if (!open_.empty()) {
            if (byte == ']' || byte == '}') {
                close();
            } else if (byte == ',' || open_.back().entries == 0) {
                ++open_.back().entries;
            }
        }

        if (byte == '[' || byte == '{') {
            open(byte == '{');
        } else if (byte == '"') {
            read_string(!open_.empty() && open_.back().is_object && before != ':');
        } else if ((byte == '-' || (byte >= '0' && byte <= '9')) &&
                   (before == ',' || before == '[' || before == ':')) {
            begin_token();
        }
    }

    void begin_token() {
        longest_token_ = std::max(longest_token_, std::exchange(token_bytes_, 0));
    }

    void read_string(bool is_key) {
        begin_token();
        const std::size_t start = place_;
        for (bool escaped = false; place_ < text_.size();) {
            const unsigned char byte = next_byte();
            if (byte == '"' && !escaped) {
                break;
            }
            escaped = byte == '\\' && !escaped;
        }
        token_bytes_ = place_ - start;
        weigh_string(token_bytes_, is_key, weight_);
    }

    void open(bool is_object) {
        open_.push_back({is_object, opened_++});
        if (sizes_ != nullptr) {
            sizes_->push_back(0);
        }
    }

    void close() {
        const Container container = open_.back();
        open_.pop_back();
        weigh_container(container.entries, container.is_object, weight_);
        if (sizes_ != nullptr) {
            (*sizes_)[container.index] = container.entries;
        }

        // The builder has a list of these sizes, and a table of each open object's keys.
        weight_.parser_bytes += sizeof(std::uint32_t) + 1;
        if (container.is_object && container.entries > kKeysWithoutTable) {
            weight_.parser_bytes += heap_bytes(2 * container.entries * sizeof(std::uint32_t));
        }
    }

    std::string_view text_;
    Meter meter_;
    std::deque<std::uint32_t>* sizes_;

    std::size_t place_ = 0;
    unsigned char last_ = 0;  // that was not a space
    std::vector<Container> open_;
    std::size_t opened_ = 0;
    std::size_t token_bytes_ = 0;
    std::size_t longest_token_ = 0;
    JsonWeight weight_;
};

}  // namespace

JsonWeight weigh_json_text(std::string_view text, int max_depth, const Requester& requester) {
    return JsonOutline(text, requester, nullptr).scan(max_depth);
}

JsonWeight weigh_json(const Json& json) {
    JsonWeight weight;
    weigh_value(json, weight);
    return weight;
}

std::deque<std::uint32_t> container_sizes(std::string_view text, int max_depth,
                                          const Requester& requester) {
    std::deque<std::uint32_t> sizes;
    JsonOutline(text, requester, &sizes).scan(max_depth);
    return sizes;
}

void dismantle(Json& json) {
    if (json.is_structured()) {
        for (Json& entry : json) {
            dismantle(entry);
        }
        json.clear();
    }
}

}  // namespace halfbyte
