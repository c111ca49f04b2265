#include "text/utf8.h"

#include <algorithm>
#include <utility>

namespace halfbyte {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

enum class State { whole, broken, unfinished };

struct Sequence {
    State state;
    Utf8Char value;
};

/// A broken sequence is the longest prefix that could have begun a character, or else one byte.
Sequence scan(std::string_view bytes) {
    const auto lead = static_cast<unsigned char>(bytes.front());
    if (lead < 0x80) {
        return {State::whole, {lead, 1}};
    }
    if (lead < 0xC2 || lead > 0xF4) {
        return {State::broken, {kReplacement, 1}};
    }
    const std::size_t size = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);

    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    unsigned lowest = lead == 0xE0 ? 0xA0 : (lead == 0xF0 ? 0x90 : 0x80);
    unsigned highest = lead == 0xED ? 0x9F : (lead == 0xF4 ? 0x8F : 0xBF);
    char32_t code = lead & (0x7FU >> size);
    for (std::size_t i = 1; i < size; ++i) {
        if (i == bytes.size()) {
            return {State::unfinished, {kReplacement, i}};
        }
        const auto byte = static_cast<unsigned char>(bytes[i]);
        if (byte < lowest || byte > highest) {
            return {State::broken, {kReplacement, i}};
        }
        code = (code << 6) | (byte & 0x3FU);
        lowest = 0x80;
        highest = 0xBF;
    }
    return {State::whole, {code, size}};
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
    const std::string joined = std::exchange(unfinished_, {}).append(bytes);
    std::string text;
    for (std::string_view rest = joined; !rest.empty();) {
        const auto [state, value] = scan(rest);
        if (state == State::unfinished) {
            unfinished_ = rest;
            break;
        }
        append_utf8(text, value.code);
        rest.remove_prefix(value.size);
    }
    return text;
}

std::string Utf8Stream::finish() {
    return std::exchange(unfinished_, {}).empty() ? "" : "\uFFFD";
}

std::string to_valid_utf8(std::string_view bytes) {
    if (!find_invalid_utf8(bytes)) {
        return std::string(bytes);
    }
    Utf8Stream stream;
    std::string text = stream.push(bytes);
    text += stream.finish();
    return text;
}

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes) {
    for (std::size_t offset = 0; offset < bytes.size();) {
        if (static_cast<unsigned char>(bytes[offset]) < 0x80) {
            ++offset;
            continue;
        }
        const auto [state, value] = scan(bytes.substr(offset));
        if (state != State::whole) {
            return offset;
        }
        offset += value.size;
    }
    return std::nullopt;
}

std::size_t count_characters(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

Utf8Char first_char(std::string_view text) {
    return scan(text).value;
}

Utf8Char last_char(std::string_view text) {
    std::size_t start = text.size() - 1;
    while (start > 0 && (static_cast<unsigned char>(text[start]) & 0xC0U) == 0x80) {
        --start;
    }
    return first_char(text.substr(start));
}

void append_utf8(std::string& text, char32_t code) {
    if (code < 0x80) {
        text += static_cast<char>(code);
        return;
    }
    const int continuations = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
    text += static_cast<char>((0xFF80U >> continuations) | (code >> (6 * continuations)));
    for (int i = continuations - 1; i >= 0; --i) {
        text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
    }
}

}  // namespace halfbyte
