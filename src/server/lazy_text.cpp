#include "server/lazy_text.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/json_text.h"

namespace halfbyte {
namespace {

/// Longer text is neither copied nor escaped at one go.
constexpr std::size_t kStretchBytes = 16 << 10;

std::string escape_now(std::string_view text) {
    const std::string quoted = to_text(text);
    return quoted.substr(1, quoted.size() - 2);
}

/// The first place from `place` on that is not inside a character.
std::size_t character_start(std::string_view text, std::size_t place) {
    const std::size_t last = std::min(place + 3, text.size());
    while (place < last && (text[place] & 0xC0) == 0x80) {
        ++place;
    }
    return std::min(place, last);
}

}  // namespace

LazyText::LazyText(std::string text) {
    if (!text.empty()) {
        pieces_.push_back({.own = std::move(text)});
    }
}

LazyText LazyText::borrowed(std::string_view text) {
    LazyText result;
    if (!text.empty()) {
        result.pieces_.push_back({.borrowed = text});
    }
    return result;
}

LazyText LazyText::each(std::size_t count, Maker make) {
    LazyText result;
    if (count > 0) {
        result.pieces_.push_back({.make = std::move(make), .count = count});
    }
    return result;
}

LazyText& LazyText::operator+=(LazyText next) {
    pieces_.splice(pieces_.end(), next.pieces_);
    return *this;
}

std::size_t LazyText::held_bytes() const {
    std::size_t bytes = 0;
    for (const Piece& piece : pieces_) {
        bytes += 2 * sizeof piece + piece.own.capacity();
    }
    return bytes;
}

void LazyText::fill(std::string& slice, std::size_t size) {
    while (!empty() && slice.size() < size) {
        Piece& piece = pieces_.front();
        if (piece.make) {
            LazyText made = piece.make(piece.taken);
            if (++piece.taken == piece.count) {
                pieces_.pop_front();
            }
            pieces_.splice(pieces_.begin(), made.pieces_);
            continue;
        }
        const std::string_view text = piece.own.empty() ? piece.borrowed : piece.own;
        const std::string_view part = text.substr(piece.taken, size - slice.size());
        slice += part;
        piece.taken += part.size();
        if (piece.taken == text.size()) {
            pieces_.pop_front();
        }
    }
}

std::string LazyText::take_all() {
    std::string all;
    fill(all, all.max_size());
    return all;
}

LazyText json_list(std::size_t count, LazyText::Maker item) {
    auto with_comma = [item = std::move(item)](std::size_t index) {
        return (index == 0 ? "" : ",") + item(index);
    };
    return "[" + LazyText::each(count, std::move(with_comma)) + "]";
}

LazyText json_characters(std::string_view text) {
    if (text.size() <= kStretchBytes) {
        return escape_now(text);
    }
    return LazyText::each(text.size() / kStretchBytes + 1, [text](std::size_t index) {
        const std::size_t start = index == 0 ? 0 : character_start(text, index * kStretchBytes);
        const std::size_t end = character_start(text, (index + 1) * kStretchBytes);
        return escape_now(text.substr(start, end - start));
    });
}

}  // namespace halfbyte
