#pragma once

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <span>
#include <vector>

namespace halfbyte::grammar {

/// Runs of plain values that never move. They lie in a few large blocks, so that freeing them is
/// quick for whichever thread does it.
template <class T>
class Arena {
public:
    explicit Arena(std::pmr::memory_resource* memory) : blocks_(memory) {}

    std::span<T> add(std::span<const T> values) {
        if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < values.size()) {
            std::pmr::vector<T> block(blocks_.get_allocator());
            block.reserve(std::max(values.size(), kBlockBytes / sizeof(T)));
            blocks_.push_back(std::move(block));
        }
        std::pmr::vector<T>& block = blocks_.back();
        return {block.insert(block.end(), values.begin(), values.end()), values.size()};
    }

private:
    static constexpr std::size_t kBlockBytes = 32 << 10;

    std::pmr::vector<std::pmr::vector<T>> blocks_;
};

}  // namespace halfbyte::grammar
