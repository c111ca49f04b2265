// The kernels for NVIDIA's chips, over their real instructions. emulator/instructions.h models
// them.

#include "device/gpu/targets/prelude.inc"

namespace halfbyte::gpu::isa {

inline constexpr Word kWholeWarp = 0xFFFFFFFF;

HALFBYTE_DEVICE int thread() {
    return __nvvm_read_ptx_sreg_tid_x();
}

HALFBYTE_DEVICE int threads() {
    return __nvvm_read_ptx_sreg_ntid_x();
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

/// What is computed from this stays inside its loop, and so takes no registers in the rest of it.
HALFBYTE_DEVICE int afresh(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

HALFBYTE_DEVICE void barrier() {
    __syncthreads();
}

HALFBYTE_DEVICE Word largest_in_wave(Word value) {
    return __nvvm_redux_sync_umax(value, kWholeWarp);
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

HALFBYTE_DEVICE int take_count(int* counter) {
    return __nvvm_atom_xchg_gen_i(counter, 0);
}

/// A release here covers what the block wrote before its last barrier.
HALFBYTE_DEVICE void finish_stores() {}

HALFBYTE_DEVICE int arrive(int* counter) {
    int earlier;
    asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], 1;" : "=r"(earlier) : "l"(counter) : "memory");
    return earlier;
}

HALFBYTE_DEVICE void send_signal(Word* to, Word value) {
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(to), "r"(value) : "memory");
}

HALFBYTE_DEVICE double seconds() {
    std::uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return static_cast<double>(nanoseconds & ((1ULL << 52) - 1)) * 1e-9;  // keeps every digit
}

HALFBYTE_DEVICE void wait_for_signal(Word* from, Word value, double deadline_seconds) {
    const auto read = [&] {
        Word signal;
        asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(signal) : "l"(from) : "memory");
        return signal;
    };
    for (const double start = seconds(); static_cast<int>(read() - value) < 0;) {
        if (seconds() - start > deadline_seconds) {
            asm volatile("trap;");
        }
    }
}

HALFBYTE_DEVICE float exp2(float value) {
    return __nvvm_ex2_approx_ftz_f(value);
}

HALFBYTE_DEVICE float reciprocal(float value) {
    return __nvvm_rcp_approx_ftz_f(value);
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

HALFBYTE_DEVICE Word add_bf16_pairs(Word left, Word right) {
    Word pair;
    asm("add.rn.bf16x2 %0, %1, %2;" : "=r"(pair) : "r"(left), "r"(right));
    return pair;
}

HALFBYTE_DEVICE Word multiply_bf16_pairs(Word left, Word right) {
    Word pair;
    asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(pair) : "r"(left), "r"(right));
    return pair;
}

HALFBYTE_DEVICE Word pick_bytes(Word low, Word high, Word picks) {
    return __nvvm_prmt(low, high, picks);
}

HALFBYTE_DEVICE Word shared_address(const void* pointer) {
    return (std::uintptr_t)(const __attribute__((address_space(3))) void*)pointer;
}

template <bool kTransposed>
HALFBYTE_DEVICE Words load_matrices(const void* row) {
    Word a, b, c, d;
    if constexpr (kTransposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(shared_address(row))
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(shared_address(row))
                     : "memory");
    }
    return Words{a, b, c, d};
}

template <int kBytes>
HALFBYTE_DEVICE void copy_async(void* to, const void* from, bool reads = true) {
    if constexpr (kBytes == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(reads ? 16 : 0)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(reads ? kBytes : 0), "n"(kBytes)
                     : "memory");
    }
}

HALFBYTE_DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;" : : : "memory");
}

template <int kLeftInFlight>
HALFBYTE_DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(kLeftInFlight) : "memory");
}

HALFBYTE_DEVICE void sync_wave() {
    asm volatile("bar.warp.sync 0xFFFFFFFF;" : : : "memory");
}

HALFBYTE_DEVICE void let_later_kernels_start() {
    asm volatile("griddepcontrol.launch_dependents;");
}

HALFBYTE_DEVICE void wait_for_earlier_kernels() {
    asm volatile("griddepcontrol.wait;" : : : "memory");
}

}  // namespace halfbyte::gpu::isa

#include "device/gpu/targets/mbarrier.inc"
#include "device/gpu/targets/wgmma.inc"

#include HALFBYTE_CHIP_HEADER

// Its size is given at the launch, since no more than 48 KiB can be declared.
extern __attribute__((shared, aligned(1024))) std::byte block_memory[];

#define HALFBYTE_ENTER(Shared, memory)           \
    isa::let_later_kernels_start();              \
    if constexpr (!starts_early<Shared>()) {       \
        isa::wait_for_earlier_kernels();         \
    }                                            \
    Shared& memory = *reinterpret_cast<Shared*>(block_memory)
#define HALFBYTE_ENTRY(Shared) \
    __attribute__((global, launch_bounds(threads_of<Shared>(), resident_blocks<Shared>())))
#include "device/gpu/targets/entries.inc"
