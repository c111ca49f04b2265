#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace halfbyte::grammar {

/// Follows the open arrays whose items must differ. No automaton can do that, since it would need a
/// state for each text. Copies share the items that have ended.
class DistinctItems {
public:
    /// Such an array's bracket has just been read.
    void open() { arrays_.emplace_back(); }

    /// False if the byte ends an item that repeats an earlier one.
    bool read(char byte) { return arrays_.empty() || read_inside(byte); }

    /// Whether it is certain that no open item is a repeat, however it goes on.
    bool are_safe() const;

    /// What a copy takes, or reading a byte can. The work of either is in proportion.
    std::size_t own_bytes() const;

    /// What copies share.
    std::size_t shared_bytes() const;

    bool are_open() const { return !arrays_.empty(); }
    bool in_string() const { return in_string_; }
    bool after_backslash() const { return escape_.size() == 1; }

private:
    struct Item {
        std::string identity;
        std::vector<std::string> strings;  // sorted, with its keys
        std::vector<double> numbers;       // sorted
    };
    using Items = std::vector<std::shared_ptr<const Item>>;

    struct Array {
        std::shared_ptr<const Items> earlier;
        std::size_t earlier_bytes = 0;
        std::string text;  // of the open item
        int depth = 0;     // of brackets in it
        int deepest = 0;
        bool differs = false;  // it holds a string or a number that no earlier item does
    };

    bool read_inside(char byte);
    void read_in_string(char byte);
    void read_between_strings(char byte);
    bool end_item(char byte);

    template <class Holds>
    void compare(const Holds& holds);

    std::vector<Array> arrays_;  // the outermost first
    bool in_string_ = false;
    std::string scalar_;  // the open number, or string without its escapes
    std::string escape_;  // one that has not ended
};

}  // namespace halfbyte::grammar
