#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace halfbyte {

inline constexpr std::uint64_t kHashOfNothing = 0xCBF29CE484222325;

/// FNV-1a, going on from `hash`. Saved files hold it, so it must never change. It notices an honest
/// change, but anyone can make two texts collide.
constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t hash = kHashOfNothing) {
    for (const unsigned char byte : text) {
        hash = (hash ^ byte) * 0x100000001B3;
    }
    return hash;
}

/// The hash in hexadecimal.
inline std::string fingerprint_of(std::string_view text) {
    return fmt::format("{:016x}", hash_text(text));
}

}  // namespace halfbyte
