#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

namespace halfbyte::grammar {

/// Finds things by their hash, and knows them only by their number.
class HashIndex {
public:
    static constexpr int kAbsent = -1;

    explicit HashIndex(std::pmr::memory_resource* memory) : slots_(kFewestSlots, memory) {}

    template <class IsSame>
    int find(std::uint32_t hash, const IsSame& is_same) const {
        for (std::size_t i = hash;; ++i) {
            const Slot& slot = slots_[i & (slots_.size() - 1)];
            if (slot.id == kAbsent || (slot.hash == hash && is_same(slot.id))) {
                return slot.id;
            }
        }
    }

    void add(std::uint32_t hash, int id) {
        if (2 * count_ >= slots_.size()) {
            std::pmr::vector<Slot> old(2 * slots_.size(), slots_.get_allocator());
            old.swap(slots_);
            for (const Slot& slot : old) {
                if (slot.id != kAbsent) {
                    put(slot);
                }
            }
        }
        put({hash, id});
        ++count_;
    }

private:
    static constexpr std::size_t kFewestSlots = 32;

    struct Slot {
        std::uint32_t hash = 0;
        int id = kAbsent;
    };

    void put(Slot slot) {
        std::size_t i = slot.hash;
        while (slots_[i & (slots_.size() - 1)].id != kAbsent) {
            ++i;
        }
        slots_[i & (slots_.size() - 1)] = slot;
    }

    std::pmr::vector<Slot> slots_;
    std::size_t count_ = 0;
};

/// Of values without padding.
template <class T>
std::uint32_t hash_of(std::span<const T> values) {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(bytes));
}

}  // namespace halfbyte::grammar
