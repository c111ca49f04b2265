#include "support/heap_watch.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace halfbyte {
namespace {

thread_local HeapWatch* current_watch = nullptr;

std::int64_t size_of(void* block) {
    return static_cast<std::int64_t>(malloc_usable_size(block) + sizeof(std::size_t));
}

}  // namespace

HeapWatch::HeapWatch() {
    current_watch = this;
}

HeapWatch::~HeapWatch() {
    current_watch = nullptr;
}

}  // namespace halfbyte

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    void* block = std::malloc(std::max<std::size_t>(size, 1));
    if (halfbyte::HeapWatch* watch = halfbyte::current_watch; watch != nullptr) {
        watch->held += halfbyte::size_of(block);
        watch->peak = std::max(watch->peak, watch->held);
        ++watch->blocks;
        ++watch->allocations;
        watch->on_allocation();
    }
    return block;
}

void* operator new(std::size_t size) {
    if (void* block = operator new(size, std::nothrow)) {
        return block;
    }
    throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
    if (halfbyte::current_watch != nullptr && block != nullptr) {
        halfbyte::current_watch->held -= halfbyte::size_of(block);
        --halfbyte::current_watch->blocks;
    }
    std::free(block);
}

void operator delete(void* block, std::size_t /*size*/) noexcept {
    operator delete(block);
}
