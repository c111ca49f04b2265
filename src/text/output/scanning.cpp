#include "text/output/scanning.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfbyte {
namespace {

bool is_control_byte(char byte) {
    return static_cast<unsigned char>(byte) < 0x20;
}

}  // namespace

MarkerScanner::Step MarkerScanner::push(char byte, MarkerList markers, std::string_view one_more) {
    Step step;
    if (byte == '<') {
        step.text = take_held();
    }
    held_ += byte;

    const auto may_be = [&](std::string_view marker) { return marker.starts_with(held_); };
    const auto* found = std::ranges::find_if(markers, may_be);
    const std::string_view marker = found == markers.end() ? one_more : *found;
    if (marker == held_) {
        held_.clear();
        step.marker = marker;
    } else if (!may_be(marker)) {
        step.text += take_held();
    }
    return step;
}

std::string JsonTracker::push(char byte) {
    if (in_string_) {
        const bool escaped = std::exchange(after_backslash_, !after_backslash_ && byte == '\\');
        in_string_ = escaped || byte != '"';
        if (!escaped && is_control_byte(byte)) {
            return json_escaped({&byte, 1});
        }
    } else if (byte == '"') {
        in_string_ = true;
    } else if (byte == '{' || byte == '[') {
        ++depth_;
    } else if (byte == '}' || byte == ']') {
        --depth_;
    }
    return {byte};
}

std::string json_escaped(std::string_view text) {
    constexpr std::string_view kSpecial = "\"\\\n\r\t";
    constexpr std::string_view kLetters = "\"\\nrt";

    std::string escaped;
    for (const char byte : text) {
        if (const std::size_t place = kSpecial.find(byte); place != std::string_view::npos) {
            escaped += {'\\', kLetters[place]};
        } else if (is_control_byte(byte)) {
            escaped += fmt::format("\\u{:04x}", static_cast<int>(byte));
        } else {
            escaped += byte;
        }
    }
    return escaped;
}

}  // namespace halfbyte
