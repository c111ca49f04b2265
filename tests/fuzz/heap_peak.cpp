#include "fuzz/heap_peak.h"

#include <dlfcn.h>
#include <malloc.h>

#include <algorithm>
#include <utility>

namespace halfbyte::fuzz {
namespace {

using OnAllocation = void (*)(const volatile void* block, std::size_t bytes);
using OnRelease = void (*)(const volatile void* block);

/// Null unless the program has a sanitizer.
template <class Function>
Function* from_sanitizer(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

auto* const kInstallHooks =
    from_sanitizer<int(OnAllocation, OnRelease)>("__sanitizer_install_malloc_and_free_hooks");
auto* const kSizeOf =
    from_sanitizer<std::size_t(const volatile void*)>("__sanitizer_get_allocated_size");

thread_local std::ptrdiff_t heap_bytes = 0;
thread_local std::ptrdiff_t most_heap_bytes = 0;

void note_allocation(const volatile void* block, std::size_t /*bytes*/) {
    heap_bytes += static_cast<std::ptrdiff_t>(kSizeOf(block));
    most_heap_bytes = std::max(most_heap_bytes, heap_bytes);
}

void note_release(const volatile void* block) {
    heap_bytes -= static_cast<std::ptrdiff_t>(kSizeOf(block));
}

}  // namespace

std::ptrdiff_t take_heap_peak() {
    static const bool hooked = kInstallHooks && kInstallHooks(note_allocation, note_release) != 0;
    if (hooked) {
        return std::exchange(most_heap_bytes, heap_bytes);
    }
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<std::ptrdiff_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace halfbyte::fuzz
