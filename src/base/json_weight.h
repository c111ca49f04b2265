#pragma once

// What JSON costs in memory, known before it is parsed or copied.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

struct Requester;

/// The parser finds a repeated key among so few by looking at each.
inline constexpr std::size_t kKeysWithoutTable = 8;

/// Upper bounds, with the allocator's overhead.
struct JsonWeight {
    std::size_t values = 0;
    std::size_t text_bytes = 0;    // of the strings that are too long to lie in their nodes
    std::size_t node_bytes = 0;    // all the rest of the tree
    std::size_t parser_bytes = 0;  // besides the tree, and only while it is built

    std::size_t tree_bytes() const { return text_bytes + node_bytes; }

    /// A copy is copied again when the object around it grows, and the library's destructor moves
    /// its nodes to a list that grows too.
    std::size_t copy_bytes() const { return 2 * text_bytes + 4 * node_bytes; }
};

/// Of what `parse_json` would make of `text`, which need not be valid. It allocates next to
/// nothing.
JsonWeight weigh_json_text(std::string_view text, int max_depth, const Requester& requester);

JsonWeight weigh_json(const Json& json);

/// The entries of each array and object of a valid text, in the order of their openings.
std::deque<std::uint32_t> container_sizes(std::string_view text, int max_depth,
                                          const Requester& requester);

/// Empties `json` without allocating, which its destructor would do.
void dismantle(Json& json);

}  // namespace halfbyte
