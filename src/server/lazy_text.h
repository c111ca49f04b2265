#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <string>
#include <string_view>

namespace halfbyte {

/// Text that is made as it is taken, a slice at a time, so it may be far larger than memory.
/// What it refers to must last, unchanged, until it has been taken.
class LazyText {
public:
    using Maker = std::function<LazyText(std::size_t index)>;

    LazyText() = default;
    LazyText(std::string text);  // NOLINT(google-explicit-constructor)
    LazyText(const char* text)
        : LazyText(std::string(text)) {}  // NOLINT(google-explicit-constructor)

    static LazyText borrowed(std::string_view text);

    /// What `make` returns for each index below `count`. Each is taken before the next is made.
    static LazyText each(std::size_t count, Maker make);

    LazyText& operator+=(LazyText next);
    friend LazyText operator+(LazyText first, LazyText next) {
        first += std::move(next);
        return first;
    }

    bool empty() const { return pieces_.empty(); }

    /// Of the text that is made and not taken yet.
    std::size_t held_bytes() const;

    /// Moves text to the end of `slice`, until that has `size` bytes.
    void fill(std::string& slice, std::size_t size);
    std::string take_all();

private:
    /// It has one of the first three.
    struct Piece {
        std::string own;
        std::string_view borrowed;
        Maker make;
        std::size_t count = 0;  // of indices
        std::size_t taken = 0;  // bytes or indices
    };

    std::list<Piece> pieces_;
};

/// The items with commas between them, in brackets.
LazyText json_list(std::size_t count, LazyText::Maker item);

/// What stands between the quotes of a JSON string.
LazyText json_characters(std::string_view text);

}  // namespace halfbyte
