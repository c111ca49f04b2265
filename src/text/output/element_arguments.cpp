#include "text/output/element_arguments.h"

#include <utility>

#include "base/strings.h"

namespace halfbyte {
namespace {

void write_json(OutputParts& parts, std::string json) {
    append_part(parts, {OutputPart::Kind::call, std::move(json)});
}

}  // namespace

ElementArguments::ElementArguments(const CallSyntax& syntax, const Json* parameters)
    : tags_(*syntax.argument_tags),
      parameters_(parameters),
      value_close_(trimmed(tags_.after_value)),
      call_close_(trimmed(syntax.after_arguments)),
      block_close_(syntax.closer) {}

std::string_view ElementArguments::push(char byte, OutputParts& parts) {
    if (place_ == Place::value) {
        return read_value(byte, parts);
    }
    if (place_ == Place::key) {
        read_key(byte, parts);
        return {};
    }
    return read_tag(scanner_.push(byte, {tags_.before_key, call_close_, block_close_}).marker,
                    parts);
}

void ElementArguments::end_of_turn(OutputParts& parts) {
    if (place_ == Place::value && closers_at_) {
        end_value(closed_at_.value_or(*closers_at_), parts);
    }
    if (place_ == Place::between) {
        close(parts);
    } else if (place_ == Place::key) {
        write_key(key_, parts);
    }
}

std::string_view ElementArguments::read_tag(std::string_view tag, OutputParts& parts) {
    if (tag == tags_.before_key) {
        place_ = Place::key;
        return {};
    }
    if (!tag.empty()) {
        close(parts);
    }
    return tag;
}

void ElementArguments::read_key(char byte, OutputParts& parts) {
    key_ += byte;
    key_has_ended_ = key_has_ended_ || key_.ends_with(tags_.after_key);
    if (byte != '>' || !std::exchange(key_has_ended_, false)) {
        return;
    }
    const std::string tag = std::exchange(key_, {});
    std::string_view key = std::string_view(tag).substr(0, tag.find(tags_.after_key));

    // A tag that lacks its '>' has swallowed its value.
    if (tag.find('<', key.size()) != std::string::npos) {
        key = tag;
        is_whole_ = false;
    }

    // A tag that says which it is overrules the schema.
    ArgumentTypes types;
    if (tag.ends_with(tags_.before_string)) {
        types.bits = ArgumentTypes::kString;
    } else if (tag.ends_with(tags_.before_json)) {
        types.bits &= ~ArgumentTypes::kString;
    } else if (parameters_ != nullptr) {
        types = argument_types(*parameters_, key);
    }

    write_key(key, parts);
    value_.emplace(std::move(types), tags_.takes_python_words);
    may_skip_newline_ = tags_.before_string.ends_with('\n');
    place_ = Place::value;
}

void ElementArguments::write_key(std::string_view key, OutputParts& parts) {
    write_json(parts, (arguments_++ == 0 ? "{\"" : ",\"") + json_escaped(key) + "\":");
}

std::string_view ElementArguments::read_value(char byte, OutputParts& parts) {
    if (std::exchange(may_skip_newline_, false) && byte == '\n') {
        return {};
    }
    const auto [text, tag] =
        value_->in_json_string()
            ? scanner_.push(byte, {})
            : scanner_.push(byte, {value_close_, tags_.before_key, call_close_, block_close_});

    if (closed_at_ && !tag.empty() && tag != value_close_) {
        end_value(*closed_at_, parts);
        return read_tag(tag, parts);
    }
    const bool closes = tag == value_close_ ||
                        (!tags_.slipped_close.empty() && text.starts_with(tags_.slipped_close));
    if (tag == tags_.before_key || (!closes && !trimmed(text).empty())) {
        write_json(parts, value_->push(std::exchange(held_, {}) + text + std::string(tag)));
        closed_at_ = closers_at_ = std::nullopt;
        return {};
    }
    if (closes || !tag.empty()) {
        closers_at_ = closers_at_.value_or(held_.size());
        closed_at_ = closes ? std::optional(held_.size()) : std::nullopt;
    }
    held_ += text;
    held_ += tag;
    return {};
}

/// So many of the held bytes belong to the value, or to the line break that pads it.
void ElementArguments::end_value(std::size_t held_bytes, OutputParts& parts) {
    std::string rest = std::exchange(held_, {}).substr(0, held_bytes);
    if (tags_.after_value.starts_with('\n') && rest.ends_with('\n')) {
        rest.pop_back();
    }
    write_json(parts, value_->push(rest));
    write_json(parts, value_->finish());
    closed_at_ = closers_at_ = std::nullopt;
    place_ = Place::between;
}

void ElementArguments::close(OutputParts& parts) const {
    append_part(parts, {OutputPart::Kind::call, arguments_ == 0 ? "{}" : "}", "", is_whole_});
}

}  // namespace halfbyte
