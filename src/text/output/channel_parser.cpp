#include "text/output/channel_parser.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "text/output/channels.h"

namespace halfbyte {
namespace {

/// Beyond this the model has forgotten <|message|>, and its stream must go on.
constexpr std::size_t kLongestHeader = 256;

constexpr std::string_view kRecipientMark = "to=";

struct Header {
    bool has_channel = false;
    std::string_view channel;  // empty if it is none of the three
    std::string_view recipient;
    std::string_view rest;  // what follows all that was understood
};

/// The recipient may come before or after the channel, and either may come twice.
Header parse_header(std::string_view text) {
    Header header;
    const auto take = [&](std::string_view word) {
        const bool found = text.starts_with(word);
        text.remove_prefix(found ? word.size() : 0);
        return found;
    };

    take(channels::kNextHeader);
    take(channels::kStart);
    header.rest = text;
    while (!text.empty()) {
        if (take(channels::kChannel)) {
            header.has_channel = true;
            while (take(" ")) {
            }
            for (const std::string_view name : {"analysis", "commentary", "final"}) {
                header.channel = take(name) ? name : header.channel;
            }
        } else if (take(kRecipientMark)) {
            const std::string_view name = text.substr(0, text.find_first_of(" \t\r\n<{"));
            take(name);
            header.recipient = name == "assistant" ? header.recipient : name;
        } else if (take(channels::kConstrain)) {
            take("json");
        } else {
            const std::size_t word = is_blank(text[0]) ? 1 : text.find_first_of(" \n<", 1);
            text.remove_prefix(std::min(word, text.size()));
            continue;
        }
        header.rest = text;
    }
    return header;
}

/// Otherwise the model has begun its answer with no header at all.
bool may_be_header(std::string_view text) {
    const std::string_view start = trimmed(text).substr(0, kRecipientMark.size());
    return kRecipientMark.starts_with(start) || text.find("<|") != std::string_view::npos;
}

}  // namespace

ChannelParser::ChannelParser(ParserRules rules) : rules_(std::move(rules)) {
    if (rules_.answer_has_begun) {
        message_ = last_written_ = Kind::answer;
        answered_ = true;
    }
}

OutputParts ChannelParser::push(std::string_view text) {
    read_text(text);
    return std::exchange(parts_, {});
}

OutputParts ChannelParser::push_marker(std::string_view marker) {
    if ((message_ == Kind::call && arguments_.in_string()) ||
        (message_ == Kind::answer && rules_.formed_answer)) {
        write(marker);
    } else {
        read_marker(marker);
    }
    return std::exchange(parts_, {});
}

OutputParts ChannelParser::finish(bool end_of_turn) {
    if (end_of_turn) {
        if (!message_) {
            begin_message(false);
        }
        if (in_reasoning() && !answered_) {
            append_part(parts_, {Kind::answer, reasoning_});
        }
        end_message();
    }
    return std::exchange(parts_, {});
}

bool ChannelParser::in_reasoning() const {
    return message_ == Kind::reasoning && rules_.reasoning != ReasoningStart::none;
}

void ChannelParser::read_text(std::string_view text) {
    for (const char byte : text) {
        if (message_) {
            write({&byte, 1});
        } else {
            read_header(byte);
        }
    }
}

void ChannelParser::read_marker(std::string_view marker) {
    const bool ends = is_among(marker, {channels::kEnd, channels::kCall, channels::kReturn});
    if (ends || marker == channels::kStart) {
        if (!message_) {
            begin_message(false);
        }
        end_message();
        header_ = ends ? "" : marker;
    } else if (!message_ && marker == channels::kMessage) {
        begin_message(true);
    } else if (!message_) {
        header_ += marker;
    } else if (marker == channels::kChannel) {
        end_message();
        header_ = marker;
    }
}

/// A '<' in text ends the header, so any marker that a header holds came as its own token.
void ChannelParser::read_header(char byte) {
    header_ += byte;
    const bool begins_json = byte == '{' && !parse_header(header_).recipient.empty();
    const bool ends_character = static_cast<unsigned char>(byte) < 0x80;
    if (byte == '<' || begins_json || (ends_character && header_.size() > kLongestHeader) ||
        !may_be_header(header_)) {
        begin_message(false);
    }
}

/// Without its marker, the message is what the header has left over.
void ChannelParser::begin_message(bool has_marker) {
    const std::string text = std::exchange(header_, {});
    const Header header = parse_header(text);
    std::string_view rest = has_marker || trimmed(header.rest).empty() ? "" : header.rest;
    rest.remove_prefix(header.has_channel && rest.starts_with(' ') ? 1 : 0);

    std::string_view name = header.recipient;
    name.remove_prefix(name.starts_with(channels::kFunctions) ? channels::kFunctions.size() : 0);
    if (name.empty()) {
        const bool answers = !header.has_channel || header.channel == "final" ||
                             (has_marker && header.channel == "commentary");
        begin_text(answers ? Kind::answer : Kind::reasoning);
    } else if (rules_.calls == nullptr) {
        begin_text(Kind::answer);
        write(text.substr(0, text.size() - rest.size()) + std::string(channels::kMessage));
    } else {
        message_ = Kind::call;
        arguments_ = {};
        last_written_ = Kind::call;
        answered_ = true;
        append_part(parts_, {.kind = Kind::call, .name = std::string(name)});
        rest.remove_prefix(rest.ends_with('{') ? rest.size() - 1 : 0);
    }
    write(rest);
}

void ChannelParser::begin_text(Kind kind) {
    message_ = kind;
    reasoning_.clear();
    begins_paragraph_ = last_written_ == kind;
    if (kind == Kind::reasoning && !in_reasoning()) {
        write(rules_.thinking_tags.open);
    }
}

void ChannelParser::write(std::string_view text) {
    if (message_ == Kind::call) {
        arguments_.push(text, parts_);
    } else if (!text.empty()) {
        const Kind kind = in_reasoning() ? Kind::reasoning : Kind::answer;
        append_part(parts_, {kind, std::exchange(begins_paragraph_, false) ? "\n\n" : ""});
        append_part(parts_, {kind, std::string(text)});
        reasoning_ += kind == Kind::reasoning ? text : "";
        answered_ = answered_ || kind == Kind::answer;
        last_written_ = message_;
    }
}

void ChannelParser::end_message() {
    if (message_ == Kind::call) {
        arguments_.close(parts_);
    } else if (message_ == Kind::reasoning && !in_reasoning()) {
        write(rules_.thinking_tags.close);
    }
    message_.reset();
}

}  // namespace halfbyte
