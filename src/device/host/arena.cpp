#include "device/host/arena.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/format_bytes.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kRegionBytes = std::size_t{512} << 20;

}  // namespace

Arena::~Arena() {
    for (const auto region : regions_) {
        munmap(region.data(), region.size());
    }
}

std::byte* Arena::allocate(std::size_t bytes) {
    bytes = round_up(std::max(bytes, kCacheLine), kCacheLine);
    allocated_ += bytes;
    if (bytes > kRegionBytes / 4) {
        return map_region(bytes).data();
    }
    if (bytes > unused_.size()) {
        unused_ = map_region(kRegionBytes);
    }
    std::byte* first = unused_.data();
    unused_ = unused_.subspan(bytes);
    return first;
}

std::span<std::byte> Arena::map_region(std::size_t bytes) {
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
        fail("cannot allocate {} of memory: {}", format_bytes(bytes), std::strerror(errno));
    }
    madvise(address, bytes, MADV_HUGEPAGE);  // only a hint
    return regions_.emplace_back(static_cast<std::byte*>(address), bytes);
}

}  // namespace halfbyte
