// Reads of shared memory that transpose, and what else a softmax in registers needs.

namespace halfbyte::gpu::isa {

// An instruction's own offset moves both of its addresses, so four loads can share one M0.
template <int kBytes, std::size_t kIndex = 0, std::size_t kCount>
HALFBYTE_DEVICE void load_kib_apart(std::byte* first_lane,
                                    const std::array<const std::byte*, kCount>& from) {
    if constexpr (kIndex < kCount) {
        constexpr int kOffset = kIndex % 4 * 1024;
        const auto source = (__attribute__((address_space(1))) void*)(from[kIndex] - kOffset);
        const auto target =
            (__attribute__((address_space(3))) std::byte*)first_lane + kIndex / 4 * 4096;
#if defined(__gfx950__)
        static_assert(kBytes == 16);
        __builtin_amdgcn_global_load_lds(source, target, 16, kOffset, 0);
#else
        static_assert(kBytes == 4);
        __builtin_amdgcn_global_load_lds(source, target, 4, kOffset, 0);
#endif
        load_kib_apart<kBytes, kIndex + 1>(first_lane, from);
    }
}

template <std::size_t kCount>
HALFBYTE_DEVICE void have_ready(const std::array<Word, kCount>& words) {
    using Vector = Word __attribute__((ext_vector_type(kCount)));
    asm volatile("" : : "v"(__builtin_bit_cast(Vector, words)));
    keep_schedule();
}

template <class Value>
HALFBYTE_DEVICE void keep_in_lanes(Value& value) {
    asm("" : "+v"(value));
}

HALFBYTE_DEVICE Float4 multiply_add(Float4 left, Float4 right, Float4 added) {
    return __builtin_elementwise_fma(left, right, added);
}

#if defined(__gfx950__)

template <int kBits>
HALFBYTE_DEVICE std::array<Word, 2> read_transposed(const void* __restrict__ from) {
    using Bytes = int __attribute__((ext_vector_type(2)));
    using Halves = short __attribute__((ext_vector_type(4)));
    if constexpr (kBits == 8) {
        const auto address = (__attribute__((address_space(3))) Bytes*)from;
        return __builtin_bit_cast(std::array<Word, 2>,
                                  __builtin_amdgcn_ds_read_tr8_b64_v2i32(address));
    } else {
        const auto address = (__attribute__((address_space(3))) Halves*)from;
        return __builtin_bit_cast(std::array<Word, 2>,
                                  __builtin_amdgcn_ds_read_tr16_b64_v4i16(address));
    }
}

HALFBYTE_DEVICE float maximum(float left, float right) {
    return __builtin_elementwise_maximum(left, right);
}

/// Given one value twice, a swap leaves each lane its own and its partner's.
HALFBYTE_DEVICE float maximum_of_column(float value) {
    const auto larger = [](auto pair) {
        return maximum(std::bit_cast<float>(Word{pair[0]}), std::bit_cast<float>(Word{pair[1]}));
    };
    Word bits = std::bit_cast<Word>(value);
    bits = std::bit_cast<Word>(larger(__builtin_amdgcn_permlane16_swap(bits, bits, false, false)));
    return larger(__builtin_amdgcn_permlane32_swap(bits, bits, false, false));
}

#else

HALFBYTE_DEVICE float maximum(float left, float right) {
    return __builtin_fmaxf(left, right);
}

HALFBYTE_DEVICE float maximum_of_column(float value) {
    value = maximum(value, std::bit_cast<float>(swap_lanes(std::bit_cast<Word>(value), 16)));
    return maximum(value, std::bit_cast<float>(swap_lanes(std::bit_cast<Word>(value), 32)));
}

#endif

}  // namespace halfbyte::gpu::isa
