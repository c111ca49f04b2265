// Loads straight to shared memory, and the waits and reads that go with them.

namespace halfbyte::gpu::isa {

using InShared = __attribute__((address_space(3))) void*;

template <int kBytes>
HALFBYTE_DEVICE void load_to_shared(void* first_lane, const void* from) {
    const auto source = (__attribute__((address_space(1))) void*)from;
    if constexpr (kBytes == 4) {
        __builtin_amdgcn_global_load_lds(source, (InShared)first_lane, 4, 0, 0);
    } else {
#if defined(__gfx950__)
        __builtin_amdgcn_global_load_lds(source, (InShared)first_lane, 16, 0, 0);
#else
        static_assert(kBytes == 4);
#endif
    }
}

template <int kBytes>
HALFBYTE_DEVICE void load_to_shared(void* first_lane, const void* base, Word lane_offset,
                                    Word wave_offset) {
    constexpr int kRawWords = 0x00020000;
    const auto buffer =
        __builtin_amdgcn_make_buffer_rsrc(const_cast<void*>(base), 0, 0xFFFFFFFF, kRawWords);
    if constexpr (kBytes == 4) {
        __builtin_amdgcn_raw_ptr_buffer_load_lds(buffer, (InShared)first_lane, 4, lane_offset,
                                                 wave_offset, 0, 0);
    } else {
#if defined(__gfx950__)
        __builtin_amdgcn_raw_ptr_buffer_load_lds(buffer, (InShared)first_lane, 16, lane_offset,
                                                 wave_offset, 0, 0);
#else
        static_assert(kBytes == 4);
#endif
    }
}

/// The compiler moves no access to memory across it.
HALFBYTE_DEVICE void keep_order() {
    asm volatile("" : : : "memory");
}

template <int kLeftInFlight>
HALFBYTE_DEVICE void wait_for_loads() {
    static_assert(kLeftInFlight < 64);
    keep_order();
    __builtin_amdgcn_s_waitcnt(0x0F70 | kLeftInFlight % 16 | kLeftInFlight / 16 << 14);
    keep_order();
}

HALFBYTE_DEVICE void barrier_between_stages() {
    keep_order();
    __builtin_amdgcn_s_waitcnt(0xC07F);  // for shared memory alone
    __builtin_amdgcn_s_barrier();
    keep_order();
}

// Clang makes a plain access to shared memory wait for every load that is on its way there. It
// leaves one through a restricted pointer to us.

template <class Value>
HALFBYTE_DEVICE Value read_shared(const void* __restrict__ from) {
    return *static_cast<const Value*>(from);
}

template <class Value>
HALFBYTE_DEVICE void write_shared(void* __restrict__ to, Value value) {
    *static_cast<Value*>(to) = value;
}

}  // namespace halfbyte::gpu::isa
