// The kernels for NVIDIA's chips, over their real instructions. emulator/instructions.h models
// them.

#include "backends/gpu/device/prelude.inc"

namespace halfbyte::gpu::isa {

inline constexpr Word kWholeWarp = 0xFFFFFFFF;

HALFBYTE_DEVICE int thread() {
    return __nvvm_read_ptx_sreg_tid_x();
}

HALFBYTE_DEVICE Grid block() {
    return {__nvvm_read_ptx_sreg_ctaid_x(), __nvvm_read_ptx_sreg_ctaid_y(),
            __nvvm_read_ptx_sreg_ctaid_z()};
}

HALFBYTE_DEVICE int blocks_in_x() {
    return __nvvm_read_ptx_sreg_nctaid_x();
}

HALFBYTE_DEVICE int same_in_wave(int value) {
    return value;
}

HALFBYTE_DEVICE int afresh(int value) {
    return value;
}

HALFBYTE_DEVICE void barrier() {
    __syncthreads();
}

HALFBYTE_DEVICE Word swap_lanes(Word value, int distance) {
    return __nvvm_shfl_sync_bfly_i32(kWholeWarp, value, distance, 31);
}

HALFBYTE_DEVICE std::uint64_t ballot(bool vote) {
    return __nvvm_vote_ballot_sync(kWholeWarp, vote);
}

template <class Value>
HALFBYTE_DEVICE Value load(const void* from) {
    return *(const __attribute__((address_space(1))) Value*)from;
}

template <class Value>
HALFBYTE_DEVICE void store(void* to, Value value) {
    *(__attribute__((address_space(1))) Value*)to = value;
}

HALFBYTE_DEVICE int count_up(int* counter, int amount) {
    return __nvvm_atom_add_gen_i(counter, amount);
}

HALFBYTE_DEVICE void send_signal(Word* to, Word value) {
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(to), "r"(value) : "memory");
}

HALFBYTE_DEVICE Word read_signal(Word* from) {
    Word value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

HALFBYTE_DEVICE void trap() {
    asm volatile("trap;");
}

HALFBYTE_DEVICE double seconds() {
    std::uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return static_cast<double>(nanoseconds & ((1ULL << 52) - 1)) * 1e-9;  // keeps every digit
}

HALFBYTE_DEVICE float exp2(float value) {
    return __nvvm_ex2_approx_ftz_f(value);
}

HALFBYTE_DEVICE Word pack_bf16(float low, float high) {
    Word pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

HALFBYTE_DEVICE Float4 widen_e4m3(Word codes) {
    const auto low = __nvvm_e4m3x2_to_f16x2_rn(static_cast<short>(codes));
    const auto high = __nvvm_e4m3x2_to_f16x2_rn(static_cast<short>(codes >> 16));
    return Float4{low[0], low[1], high[0], high[1]};
}

HALFBYTE_DEVICE Float4 mma_m16n8k16_bf16(Words a, std::array<Word, 2> b, Float4 c) {
    float d0 = c[0], d1 = c[1], d2 = c[2], d3 = c[3];
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    return Float4{d0, d1, d2, d3};
}

}  // namespace halfbyte::gpu::isa

#include HALFBYTE_CHIP_HEADER

#define HALFBYTE_ENTRY __attribute__((global, launch_bounds(kThreads, 1)))
#include "backends/gpu/device/entries.inc"
