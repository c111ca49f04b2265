#include "text/tokenizer/byte_level.h"

#include <array>

#include "text/utf8.h"

namespace halfbyte {
namespace {

/// Visible Latin-1 characters stand for themselves; the other bytes take the codes from 256 on.
constexpr auto kCodeOfByte = [] {
    std::array<char32_t, 256> codes{};
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
        const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        codes[byte] = visible ? byte : spare++;
    }
    return codes;
}();

constexpr int kNoByte = -1;

constexpr auto kByteOfCode = [] {
    std::array<int, 512> bytes{};
    bytes.fill(kNoByte);
    for (int byte = 0; byte < 256; ++byte) {
        bytes[kCodeOfByte[byte]] = byte;
    }
    return bytes;
}();

}  // namespace

std::string spelling_of(unsigned char byte) {
    std::string spelling;
    append_utf8(spelling, kCodeOfByte[byte]);
    return spelling;
}

std::optional<std::string> bytes_from_spelling(std::string_view spelling) {
    std::string bytes;
    while (!spelling.empty()) {
        const auto [code, size] = first_char(spelling);
        if (code >= kByteOfCode.size() || kByteOfCode[code] == kNoByte) {
            return std::nullopt;
        }
        bytes += static_cast<char>(kByteOfCode[code]);
        spelling.remove_prefix(size);
    }
    return bytes;
}

}  // namespace halfbyte
