// The kernels for an AMD chip, over its real instructions. emulator/instructions.h models them.

#include "device/gpu/targets/prelude.inc"

namespace halfbyte::gpu::isa {

HALFBYTE_DEVICE int thread() {
    return __builtin_amdgcn_workitem_id_x();
}

HALFBYTE_DEVICE Grid block() {
    return {static_cast<int>(__builtin_amdgcn_workgroup_id_x()),
            static_cast<int>(__builtin_amdgcn_workgroup_id_y()),
            static_cast<int>(__builtin_amdgcn_workgroup_id_z())};
}

HALFBYTE_DEVICE int blocks_in_x() {
    return __builtin_amdgcn_grid_size_x() / kThreads;
}

HALFBYTE_DEVICE int same_in_wave(int value) {
    return __builtin_amdgcn_readfirstlane(value);
}

/// For a value that is the same in a wave. What is computed from it stays inside its loop, where the
/// compiler would else keep so many comparisons in registers that they spill.
HALFBYTE_DEVICE int afresh(int value) {
    asm volatile("" : "+s"(value));
    return value;
}

HALFBYTE_DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

HALFBYTE_DEVICE Word swap_lanes(Word value, int distance) {
    return __builtin_amdgcn_ds_bpermute(4 * ((thread() % 64) ^ distance), value);
}

HALFBYTE_DEVICE std::uint64_t ballot(bool vote) {
    return __builtin_amdgcn_ballot_w64(vote);
}

// A pointer that was read from memory would otherwise get the slower flat instructions.
template <class Value>
HALFBYTE_DEVICE Value load(const void* from) {
    return *(const __attribute__((address_space(1))) Value*)from;
}

template <class Value>
HALFBYTE_DEVICE void store(void* to, Value value) {
    *(__attribute__((address_space(1))) Value*)to = value;
}

HALFBYTE_DEVICE int count_up(int* counter, int amount) {
    return __hip_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

/// The fence only starts to write the cache back. Clang 22 leaves out the wait for that when it
/// sees no other access in flight, and the signal could then overtake the data.
HALFBYTE_DEVICE void send_signal(Word* to, Word value) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    asm volatile("s_waitcnt vmcnt(0)" : : : "memory");
    __hip_atomic_store(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

HALFBYTE_DEVICE Word read_signal(Word* from) {
    return __hip_atomic_load(from, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

HALFBYTE_DEVICE void trap() {
    __builtin_trap();
}

/// The counter runs at 100 MHz whatever the chip's clock does.
HALFBYTE_DEVICE double seconds() {
    return static_cast<double>(__builtin_amdgcn_s_memrealtime()) * 1e-8;
}

HALFBYTE_DEVICE float exp2(float value) {
    return __builtin_amdgcn_exp2f(value);
}

HALFBYTE_DEVICE Word pack_bf16(float low, float high) {
    using Floats2 = float __attribute__((ext_vector_type(2)));
    using Halves2 = __bf16 __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(Word, __builtin_convertvector(Floats2{low, high}, Halves2));
}

HALFBYTE_DEVICE Float4 widen_native_fp8(Word codes) {
    const auto low = __builtin_amdgcn_cvt_pk_f32_fp8(codes, false);
    const auto high = __builtin_amdgcn_cvt_pk_f32_fp8(codes, true);
    return Float4{low[0], low[1], high[0], high[1]};
}

#if defined(__gfx950__)

HALFBYTE_DEVICE Float4 widen_e4m3(Word codes) {
    return widen_native_fp8(codes);
}

HALFBYTE_DEVICE Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c) {
    using Halves8 = __bf16 __attribute__((ext_vector_type(8)));
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Halves8, a),
                                                   __builtin_bit_cast(Halves8, b), c, 0, 0, 0);
}

template <bool kFp4>
HALFBYTE_DEVICE Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b,
                                            Word b_scale, Float4 c) {
    using Ints8 = int __attribute__((ext_vector_type(8)));
    constexpr int kE4m3 = 0;
    constexpr int kE2m1 = 4;
    const auto left = __builtin_shufflevector(a, Words{}, 0, 1, 2, 3, 4, 5, 6, 7);
    const auto right = __builtin_shufflevector(b[0], b[1], 0, 1, 2, 3, 4, 5, 6, 7);
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
        __builtin_bit_cast(Ints8, left), __builtin_bit_cast(Ints8, right), c, kE2m1,
        kFp4 ? kE2m1 : kE4m3, 0, a_scale, 0, b_scale);
}

#else

HALFBYTE_DEVICE Float4 widen_e4m3_fnuz(Word codes) {
    return widen_native_fp8(codes);
}

HALFBYTE_DEVICE Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c) {
    using Halves4 = short __attribute__((ext_vector_type(4)));
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Halves4, a),
                                                     __builtin_bit_cast(Halves4, b), c, 0, 0, 0);
}

#endif

}  // namespace halfbyte::gpu::isa

#include HALFBYTE_CHIP_HEADER

#define HALFBYTE_ENTER(Shared, memory) __attribute__((shared)) Shared memory
#define HALFBYTE_ENTRY(Shared) \
    __attribute__((global, amdgpu_flat_work_group_size(kThreads, kThreads), amdgpu_waves_per_eu(2)))
#include "device/gpu/targets/entries.inc"
