// Barriers in shared memory, and the copies that report to them. emulator/mbarrier.h models them.

namespace halfbyte::gpu::isa {

struct Mbarrier {
    std::uint64_t state;
};

HALFBYTE_DEVICE void open_barrier(Mbarrier& barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;\n"
                 "fence.mbarrier_init.release.cluster;"
                 :
                 : "r"(shared_address(&barrier)), "r"(arrivals)
                 : "memory");
}

HALFBYTE_DEVICE void close_barrier(Mbarrier& barrier) {
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" : : "r"(shared_address(&barrier)) : "memory");
}

HALFBYTE_DEVICE void arrive_at(Mbarrier& barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                 :
                 : "r"(shared_address(&barrier))
                 : "memory");
}

HALFBYTE_DEVICE void arrive_expecting(Mbarrier& barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(&barrier)), "r"(bytes)
                 : "memory");
}

HALFBYTE_DEVICE void arrive_after_copies(Mbarrier& barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];"
                 :
                 : "r"(shared_address(&barrier))
                 : "memory");
}

// A block that is launched alone is its own cluster, and Hopper's older drivers know only that
// form. On sm_120 it calls into the driver, which then sets aside gigabytes of memory.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HALFBYTE_OWN_SHARED "shared::cluster"
#else
#define HALFBYTE_OWN_SHARED "shared::cta"
#endif

HALFBYTE_DEVICE void copy_bulk(void* to, const void* from, int bytes, Mbarrier& barrier) {
    asm volatile("cp.async.bulk." HALFBYTE_OWN_SHARED
                 ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(&barrier))
                 : "memory");
}

HALFBYTE_DEVICE void wait_for_phase(Mbarrier& barrier, int parity) {
    asm volatile("{ .reg .pred is_over;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 is_over, [%0], %1;\n"
                 "@!is_over bra again; }"
                 :
                 : "r"(shared_address(&barrier)), "r"(parity)
                 : "memory");
}

HALFBYTE_DEVICE bool is_elected() {
    Word result;
    asm volatile("{ .reg .pred is_it; elect.sync _|is_it, 0xFFFFFFFF; selp.b32 %0, 1, 0, is_it; }"
                 : "=r"(result));
    return result != 0;
}

}  // namespace halfbyte::gpu::isa
