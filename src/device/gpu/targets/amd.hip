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

// These two come from the hidden arguments, which are nearer than the queue's packet.
template <class Value>
HALFBYTE_DEVICE Value hidden_argument(int offset) {
    using Constant = const __attribute__((address_space(4))) Value;
    return ((Constant*)__builtin_amdgcn_implicitarg_ptr())[offset / sizeof(Value)];
}

HALFBYTE_DEVICE int blocks_in_x() {
    return hidden_argument<int>(0);
}

HALFBYTE_DEVICE int threads() {
    return hidden_argument<std::uint16_t>(12);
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

HALFBYTE_DEVICE void sync_wave() {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
}

/// Four steps leave each lane the largest of its row of 16.
HALFBYTE_DEVICE Word largest_in_wave(Word value) {
    const auto keep = [&](Word other) { value = value < other ? other : value; };
    keep(__builtin_amdgcn_mov_dpp(value, 0xB1, 15, 15, true));   // the neighbour
    keep(__builtin_amdgcn_mov_dpp(value, 0x4E, 15, 15, true));   // the other pair
    keep(__builtin_amdgcn_mov_dpp(value, 0x141, 15, 15, true));  // mirrored among 8
    keep(__builtin_amdgcn_mov_dpp(value, 0x140, 15, 15, true));  // and among 16
    const Word rows = value;
    value = __builtin_amdgcn_readlane(rows, 0);
    keep(__builtin_amdgcn_readlane(rows, 16));
    keep(__builtin_amdgcn_readlane(rows, 32));
    keep(__builtin_amdgcn_readlane(rows, 48));
    return value;
}

/// Within a row of 16 lanes it needs no trip through shared memory.
HALFBYTE_DEVICE Word swap_lanes(Word value, int distance) {
    switch (__builtin_constant_p(distance) ? distance : 0) {
        case 1:
            return __builtin_amdgcn_mov_dpp(value, 0xB1, 15, 15, true);
        case 2:
            return __builtin_amdgcn_mov_dpp(value, 0x4E, 15, 15, true);
        case 4:  // mirrored among 8, and then among 4
            value = __builtin_amdgcn_mov_dpp(value, 0x141, 15, 15, true);
            return __builtin_amdgcn_mov_dpp(value, 0x1B, 15, 15, true);
        case 8:  // the row turned by half
            return __builtin_amdgcn_mov_dpp(value, 0x128, 15, 15, true);
        default:
            return __builtin_amdgcn_ds_bpermute(4 * ((thread() % 64) ^ distance), value);
    }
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

HALFBYTE_DEVICE int take_count(int* counter) {
    return __hip_atomic_exchange(counter, 0, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

HALFBYTE_DEVICE void finish_stores() {
    asm volatile("s_waitcnt vmcnt(0)" : : : "memory");
}

// A release only starts to write the cache back. Clang 22 leaves out the wait for that when it sees
// no other access in flight, and a signal or a count could then overtake the data.

HALFBYTE_DEVICE int arrive(int* counter) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    finish_stores();
    const int earlier = count_up(counter, 1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    finish_stores();  // and so the invalidation, on which the other waves rely too
    return earlier;
}

HALFBYTE_DEVICE void send_signal(Word* to, Word value) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    finish_stores();
    __hip_atomic_store(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

/// The counter runs at 100 MHz whatever the chip's clock does.
HALFBYTE_DEVICE double seconds() {
    return static_cast<double>(__builtin_amdgcn_s_memrealtime()) * 1e-8;
}

HALFBYTE_DEVICE void wait_for_signal(Word* from, Word value, double deadline_seconds) {
    const auto read = [&] {
        return __hip_atomic_load(from, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
    };
    for (const double start = seconds(); static_cast<int>(read() - value) < 0;) {
        if (seconds() - start > deadline_seconds) {
            asm volatile("s_trap 2");  // the builtin would give every loop around this an exit
        }
    }
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
    finish_stores();
}

HALFBYTE_DEVICE float exp2(float value) {
    return __builtin_amdgcn_exp2f(value);
}

HALFBYTE_DEVICE float reciprocal(float value) {
    return __builtin_amdgcn_rcpf(value);
}

HALFBYTE_DEVICE Word pack_bf16(float low, float high) {
    using Floats2 = float __attribute__((ext_vector_type(2)));
    using Halves2 = __bf16 __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(Word, __builtin_convertvector(Floats2{low, high}, Halves2));
}

}  // namespace halfbyte::gpu::isa

#include "device/gpu/targets/amd_loads.inc"
#include "device/gpu/targets/amd_matrix.inc"
#include "device/gpu/targets/amd_transposes.inc"

#include HALFBYTE_CHIP_HEADER

#define HALFBYTE_ENTER(Shared, memory) __attribute__((shared)) Shared memory
#define HALFBYTE_ENTRY(Shared)                                                        \
    __attribute__((global, amdgpu_flat_work_group_size(kLanes, threads_of<Shared>()), \
                   amdgpu_waves_per_eu((resident_blocks<Shared>() * threads_of<Shared>() + 255) / 256)))
#include "device/gpu/targets/entries.inc"
