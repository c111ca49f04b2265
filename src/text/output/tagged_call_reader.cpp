#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/strings.h"
#include "text/output/argument_value.h"
#include "text/output/call_reader.h"
#include "text/output/markup.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMaxNameBytes = 512;

/// As the names of tools and arguments nearly always are, and prose is not.
bool is_one_word(std::string_view text) {
    return text.find_first_of(" \n\t<`") == std::string_view::npos;
}

/// Reads name<arg_key>k</arg_key><arg_value>v</arg_value>...</tool_call>. GLM sometimes leaves out
/// an opening tag or adds a closing one, and it escapes nothing in a value.
class TaggedCallReader : public CallReader {
public:
    explicit TaggedCallReader(const Json& schemas) : schemas_(schemas) {}

    Status push(char byte, OutputParts& parts) override {
        switch (place_) {
            case Place::name:
                return read_name(byte, parts);
            case Place::between:
            case Place::key:
                return read_key(byte, parts);
            case Place::before_value:
                return read_before_value(byte, parts);
            case Place::value:
                return read_value(byte, parts);
            default:
                return read_after_value(byte, parts);
        }
    }

    Status end_of_turn(OutputParts& parts) override {
        if (place_ == Place::name) {
            // With neither arguments nor a closing tag, only a known name shows it to be a call.
            if (!scanner_.held().empty() || !schemas_.contains(trimmed(text_))) {
                return Status::not_a_call;
            }
            begin(text_.size(), parts);
        }
        if (std::exchange(holds_call_close_, false) ||
            (place_ == Place::after_value && kCallClose.starts_with(text_))) {
            close_value(parts);
        }
        return place_ == Place::between ? close(parts) : Status::ended;
    }

private:
    enum class Place { name, between, key, before_value, value, after_value };

    MarkerScanner::Step scan_tags(char byte) {
        return scanner_.push(byte, {kKeyOpen, kKeyClose, kValueOpen, kValueClose, kCallClose});
    }

    Status read_name(char byte, OutputParts& parts) {
        const MarkerScanner::Step step = scan_tags(byte);
        text_ += step.text;
        if (!may_be_name() || (!step.marker.empty() && trimmed(text_).empty())) {
            return Status::not_a_call;
        }
        if (step.marker.empty()) {
            return Status::reading;
        }

        const bool ends_in_key = step.marker == kKeyClose || step.marker == kValueOpen;
        if (!ends_in_key && !is_one_word(trimmed(text_)) && !schemas_.contains(trimmed(text_))) {
            return Status::not_a_call;
        }
        begin(ends_in_key ? first_key_start() : text_.size(), parts);
        return read_tag(step.marker, parts);
    }

    /// An unknown name is passed on, so that the client can correct the model. Prose is not.
    bool may_be_name() const {
        const std::string_view text = trimmed(text_);
        const auto fits = [&](const auto& tool) {
            const std::string& name = tool.first;
            return name.starts_with(text) ||
                   (text.starts_with(name) && is_one_word(trimmed(text.substr(name.size()))));
        };
        return text_.size() <= kMaxNameBytes &&
               (is_one_word(text) ||
                std::ranges::any_of(schemas_.get_ref<const Json::object_t&>(), fits));
    }

    /// Without <arg_key>, a name and a key run together. Of the tools that fit, one that declares
    /// the key is best, and then the longest.
    std::size_t first_key_start() const {
        const std::size_t start = trimmed(text_).data() - text_.data();
        const std::string_view text = std::string_view(text_).substr(start);

        std::pair<bool, std::size_t> best = {false, 0};
        for (const auto& [name, parameters] : schemas_.get_ref<const Json::object_t&>()) {
            if (text.starts_with(name)) {
                const std::string_view key = trimmed(text.substr(name.size()));
                best = std::max(best, {argument_types(parameters, key).declared, name.size()});
            }
        }
        return best.second == 0 ? text_.size() : start + best.second;
    }

    /// The name is the start of `text_`.
    void begin(std::size_t bytes, OutputParts& parts) {
        name_ = trimmed(std::string_view(text_).substr(0, bytes));
        breaks_lines_ = trimmed(text_).size() < text_.size() || !is_one_word(text_.substr(bytes));
        text_.erase(0, bytes);
        place_ = Place::between;
        append_part(parts, {.kind = OutputPart::Kind::call, .name = name_});
    }

    Status read_key(char byte, OutputParts& parts) {
        const MarkerScanner::Step step = scan_tags(byte);
        text_ += step.text;
        return step.marker.empty() ? Status::reading : read_tag(step.marker, parts);
    }

    /// Outside a value, with what may be a key in `text_`.
    Status read_tag(std::string_view tag, OutputParts& parts) {
        const std::string key(trimmed(std::exchange(text_, {})));
        const bool opened = std::exchange(place_, Place::between) == Place::key;
        if (tag == kValueOpen || (!key.empty() && (opened || tag == kKeyClose))) {
            write(parts, (arguments_++ == 0 ? "{\"" : ",\"") + json_escaped(key) + "\":");
            value_.emplace(types_of(key));
            place_ = Place::before_value;
            return tag == kValueClose ? Status::reading : read_tag_after_key(tag, parts);
        }
        place_ = tag == kKeyOpen ? Place::key : Place::between;
        return tag == kCallClose ? close(parts) : Status::reading;
    }

    Status read_before_value(char byte, OutputParts& parts) {
        if (is_blank(byte) && scanner_.held().empty()) {
            blanks_ += byte;
            return Status::reading;
        }
        const MarkerScanner::Step step = scan_tags(byte);
        if (step.text.empty() && step.marker != kValueClose) {
            return step.marker.empty() ? Status::reading : read_tag_after_key(step.marker, parts);
        }

        // <arg_value> was left out, so all of this is the value.
        std::string text = std::exchange(blanks_, {});
        text.erase(0, breaks_lines_ && text.starts_with('\n') ? 1 : 0);
        place_ = Place::value;
        return read_again(text + step.text + std::string(step.marker) + scanner_.take_held(),
                          parts);
    }

    Status read_tag_after_key(std::string_view tag, OutputParts& parts) {
        blanks_.clear();
        if (tag == kKeyClose || tag == kValueOpen) {
            place_ = tag == kValueOpen ? Place::value : Place::before_value;
            return Status::reading;
        }
        // A key with no value is kept, so that the client can correct the model.
        write(parts, "null");
        place_ = Place::between;
        return read_tag(tag, parts);
    }

    Status read_value(char byte, OutputParts& parts) {
        if (std::exchange(holds_call_close_, false)) {
            write(parts, value_->push(kCallClose));
        }
        const MarkerScanner::Step step = value_->in_json_string()
                                             ? scanner_.push(byte, {})
                                             : scanner_.push(byte, {kValueClose, kCallClose});
        write(parts, value_->push(step.text));
        if (step.marker == kCallClose) {
            holds_call_close_ = true;
        } else if (!step.marker.empty() && value_->may_be_string()) {
            place_ = Place::after_value;
        } else if (!step.marker.empty()) {
            close_value(parts);
        }
        return Status::reading;
    }

    /// A string may hold </arg_value>, so that ends it only before another key or the call's end.
    /// A stray mark or </arg_key> may come between.
    Status read_after_value(char byte, OutputParts& parts) {
        const bool follows_mark =
            !blanks_.empty() && kStrayMarks.find(blanks_[0]) != kStrayMarks.npos;
        const bool is_mark = blanks_.empty() && kStrayMarks.find(byte) != kStrayMarks.npos;
        if (text_.empty() && (follows_mark ? byte == '\n' : is_blank(byte) || is_mark)) {
            blanks_ += byte;
            return Status::reading;
        }
        text_ += byte;
        if (text_ == kKeyClose) {
            blanks_ += std::exchange(text_, {});
            return Status::reading;
        }

        const std::string_view text = text_;
        const std::string_view key = text.substr(0, text.find('<'));
        const std::string_view tag = text.substr(key.size());
        const bool ends = key.empty() ? tag == kKeyOpen || tag == kCallClose
                                      : tag == kKeyClose && !follows_mark && types_of(key).declared;
        const bool may_end = key.empty()
                                 ? kKeyOpen.starts_with(tag) || kCallClose.starts_with(tag) ||
                                       kKeyClose.starts_with(tag)
                                 : is_one_word(key) && key.size() <= kMaxNameBytes &&
                                       kKeyClose.starts_with(tag) && tag != kKeyClose;
        if (may_end && !ends) {
            return Status::reading;
        }

        if (ends) {
            close_value(parts);
        } else {
            write(parts, value_->push(std::string(kValueClose) + std::exchange(blanks_, {})));
            place_ = Place::value;
        }
        return read_again(std::exchange(text_, {}), parts);
    }

    /// Only the last byte can end the call.
    Status read_again(const std::string& text, OutputParts& parts) {
        Status status = Status::reading;
        for (const char byte : text) {
            status = push(byte, parts);
        }
        return status;
    }

    ArgumentTypes types_of(std::string_view key) const {
        const auto tool = schemas_.find(name_);
        return tool == schemas_.end() ? ArgumentTypes() : argument_types(*tool, key);
    }

    void close_value(OutputParts& parts) {
        write(parts, value_->finish());
        blanks_.clear();
        place_ = Place::between;
    }

    Status close(OutputParts& parts) const {
        append_part(parts, {OutputPart::Kind::call, arguments_ == 0 ? "{}" : "}", "", true});
        return Status::ended;
    }

    static void write(OutputParts& parts, std::string json) {
        append_part(parts, {OutputPart::Kind::call, std::move(json)});
    }

    const Json& schemas_;
    MarkerScanner scanner_;
    Place place_ = Place::name;
    std::string name_;
    bool breaks_lines_ = false;  // between its tags, as GLM-4.5 and 4.6 do
    std::string blanks_;         // on either side of a value, of which they may yet be part
    std::string text_;           // the name or the key so far, or what follows those blanks
    std::optional<ArgumentValue> value_;
    bool holds_call_close_ = false;  // in a value, which it ends only if the turn ends there
    int arguments_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> make_tagged_call_reader(const CallStart& start) {
    return std::make_unique<TaggedCallReader>(start.schemas);
}

}  // namespace halfbyte
