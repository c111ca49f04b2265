#pragma once

#include <algorithm>
#include <cstddef>

namespace halfbyte {

/// How much must pass through a device before its caches are sure to hold nothing older. An
/// MI355X's last level has 256 MB, and a server CPU's grows with its cores.
constexpr std::size_t cold_bytes_for(int cpu_threads = 0) {
    return std::max(std::size_t{512} << 20, cpu_threads * (std::size_t{24} << 20));
}

}  // namespace halfbyte
