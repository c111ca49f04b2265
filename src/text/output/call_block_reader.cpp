#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/strings.h"
#include "text/output/call_reader.h"
#include "text/output/element_arguments.h"
#include "text/output/json_arguments.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLongestTagOrName = 512;

/// Reads a block of calls, each of which has tags of its own around its name and its arguments. The
/// syntax says which. Models leave out the block's tags, and misspell them.
class CallBlockReader : public CallReader {
public:
    explicit CallBlockReader(const CallStart& start)
        : syntax_(start.syntax),
          schemas_(start.schemas),
          name_close_(trimmed(syntax_.after_name)),
          call_close_(trimmed(syntax_.after_arguments)),
          is_bare_(start.opener == syntax_.before_name),
          place_(is_bare_ ? Place::name : Place::between) {
        // An opener may be no more than the start of a tag.
        if (!is_bare_ && !start.opener.ends_with('>')) {
            text_ = start.opener;
        }
    }

    Status push(char byte, OutputParts& parts) override {
        switch (place_) {
            case Place::between:
                return read_between(byte, parts);
            case Place::name:
                return read_name(byte, parts);
            case Place::after_name:
                return read_after_name(byte, parts);
            default:
                return read_arguments(byte, parts);
        }
    }

    Status end_of_turn(OutputParts& parts) override {
        if (place_ == Place::after_name && !may_be_prose() && trimmed(after_name_).empty()) {
            begin_call(parts);
        }
        if (place_ == Place::name || place_ == Place::after_name) {
            return give_up_call(parts);
        }
        if (elements_) {
            elements_->end_of_turn(parts);
        } else if (place_ == Place::arguments) {
            json_.value_or(JsonArguments()).close(parts);
        }
        return called_ || saw_tag_ ? Status::ended : Status::not_a_call;
    }

private:
    enum class Place { between, name, after_name, arguments };

    bool may_be_prose() const { return is_bare_ && !called_; }

    Status read_between(char byte, OutputParts& parts) {
        if (text_.empty() && is_blank(byte)) {
            blanks_ += byte;
            return Status::reading;
        }
        text_ += byte;
        const bool has_opener = std::ranges::any_of(
            syntax_.openers, [&](std::string_view opener) { return text_.starts_with(opener); });

        if (text_ == syntax_.before_name || text_ == syntax_.closer ||
            (has_opener && byte == '>')) {
            saw_tag_ = true;
            blanks_.clear();
            return read_tag(std::exchange(text_, {}));
        }
        const auto may_be = [&](std::string_view tag) { return tag.starts_with(text_); };
        const bool goes_on = may_be(syntax_.before_name) || may_be(syntax_.closer) ||
                             std::ranges::any_of(syntax_.openers, may_be) ||
                             (has_opener && byte != '\n' && text_.size() < kLongestTagOrName);
        return goes_on ? Status::reading : give_up(called_, blanks_ + text_, parts);
    }

    Status read_tag(std::string_view tag) {
        elements_.reset();
        json_.reset();
        place_ = tag == syntax_.before_name ? Place::name : Place::between;
        return tag == syntax_.closer ? Status::ended : Status::reading;
    }

    Status read_name(char byte, OutputParts& parts) {
        text_ += byte;
        const bool has_tags = syntax_.argument_tags != nullptr;
        const bool is_empty_element = has_tags && text_.ends_with("/>");
        std::string tag = text_;
        if (is_empty_element) {
            tag.erase(tag.size() - 2, 1);
        }
        const bool ends = tag.ends_with(name_close_);
        name_ = ends ? name_in(tag) : "";

        // Without the block's tag, only a known name tells a call from prose.
        if (name_.empty() || (may_be_prose() && !schemas_.contains(name_))) {
            const bool runs_away = text_.size() > kLongestTagOrName || (byte == '\n' && has_tags);
            return ends || runs_away ? give_up_call(parts) : Status::reading;
        }
        place_ = Place::after_name;
        if (is_empty_element || !(has_tags || may_be_prose())) {
            begin_call(parts);
        }
        return is_empty_element ? end_json(call_close_, parts) : Status::reading;
    }

    /// A name makes a call only if arguments or a closing tag follow. Any other text would have no
    /// place in that call.
    Status read_after_name(char byte, OutputParts& parts) {
        after_name_ += byte;
        if (trimmed(after_name_).empty()) {
            return after_name_.size() < kLongestTagOrName ? Status::reading : give_up_call(parts);
        }
        const std::string start = after_name_.substr(after_name_.find_first_not_of(" \t\r\n"));
        const ArgumentTags* tags = syntax_.argument_tags;
        const std::array<std::string_view, 4> wanted = {"{", call_close_, syntax_.closer,
                                                        tags != nullptr ? tags->before_key : ""};
        if (std::ranges::count(wanted, start) == 0) {
            const auto may_be = [&](std::string_view tag) { return tag.starts_with(start); };
            return std::ranges::any_of(wanted, may_be) ? Status::reading : give_up_call(parts);
        }

        begin_call(parts);
        Status status = Status::reading;
        for (const char held : start) {
            status = read_arguments(held, parts);
        }
        return status;
    }

    void begin_call(OutputParts& parts) {
        append_part(parts, {.kind = OutputPart::Kind::call, .name = name_});
        const auto tool = schemas_.find(name_);
        parameters_ = tool == schemas_.end() ? nullptr : &*tool;
        called_ = true;
        text_.clear();
        after_name_.clear();
        place_ = Place::arguments;
    }

    Status give_up_call(OutputParts& parts) const {
        return give_up(called_, std::string(syntax_.before_name) + text_ + after_name_, parts);
    }

    /// Without what the syntax adds to it.
    std::string_view name_in(std::string_view tag) const {
        std::string_view name = trimmed(tag.substr(0, tag.size() - name_close_.size()));
        if (name.starts_with(syntax_.name_prefix)) {
            name.remove_prefix(syntax_.name_prefix.size());
        }
        const std::size_t colon = name.rfind(':');
        const bool is_numbered = syntax_.numbers_name && colon != std::string_view::npos &&
                                 std::ranges::all_of(name.substr(colon + 1), is_ascii_digit);
        return is_numbered ? name.substr(0, colon) : name;
    }

    /// Some models write a JSON object even where their syntax has tags.
    Status read_arguments(char byte, OutputParts& parts) {
        if (!elements_ && !json_) {
            if (is_blank(byte)) {
                return Status::reading;
            }
            if (syntax_.argument_tags != nullptr && byte != '{') {
                elements_.emplace(syntax_, parameters_);
            } else {
                json_.emplace();
            }
        }
        if (elements_) {
            const std::string_view tag = elements_->push(byte, parts);
            return tag.empty() ? Status::reading : read_tag(tag);
        }

        const MarkerScanner::Step step =
            json_->in_string()
                ? scanner_.push(byte, {})
                : scanner_.push(byte, {call_close_, syntax_.before_name, syntax_.closer});
        json_->push(step.text, parts);
        return step.marker.empty() ? Status::reading : end_json(step.marker, parts);
    }

    Status end_json(std::string_view tag, OutputParts& parts) {
        json_.value_or(JsonArguments()).close(parts);
        return read_tag(tag);
    }

    const CallSyntax& syntax_;
    const Json& schemas_;
    std::string_view name_close_;
    std::string_view call_close_;
    bool is_bare_;

    Place place_;
    std::string blanks_;
    std::string text_;  // the tag or the name so far
    std::string name_;
    std::string after_name_;
    bool saw_tag_ = false;
    bool called_ = false;

    const Json* parameters_ = nullptr;
    std::optional<ElementArguments> elements_;
    std::optional<JsonArguments> json_;
    MarkerScanner scanner_;
};

}  // namespace

std::unique_ptr<CallReader> make_call_block_reader(const CallStart& start) {
    return std::make_unique<CallBlockReader>(start);
}

}  // namespace halfbyte
