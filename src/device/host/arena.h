#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace halfbyte {

/// Zeroed, cache-line-aligned memory on huge pages, freed all at once. The system backs a page only
/// when it is first written.
class Arena {
public:
    Arena() = default;
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    std::byte* allocate(std::size_t bytes);
    std::size_t allocated_bytes() const { return allocated_; }

private:
    std::span<std::byte> map_region(std::size_t bytes);

    std::vector<std::span<std::byte>> regions_;
    std::span<std::byte> unused_;
    std::size_t allocated_ = 0;
};

}  // namespace halfbyte
