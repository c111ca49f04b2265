#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

struct Cell {
    int line = 0;
    std::string_view text;
};

/// Numbers and dates are read a column at a time, since one cell often shows how the others are
/// meant.
struct Column {
    std::string name;
    std::vector<Cell> cells;  // at least one
};

}  // namespace halfbyte
