#include "device/gpu/emulator/emulated_driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/format_bytes.h"
#include "base/system.h"
#include "device/gpu/arrivals.h"
#include "device/gpu/emulator/lanes.h"

namespace halfbyte::gpu {
namespace {

constexpr std::size_t kEmulatedMemory = std::size_t{4} << 30;

// So small that tests meet ops that take several turns.
constexpr std::size_t kEmulatedWorkspace = std::size_t{16} << 20;

template <Chip kChip>
std::vector<emulator::KernelBody> bodies_in_order() {
    using emulator::bodies;
    using enum emulator::Family;
    std::vector<emulator::KernelBody> all(kKernels.size());
    for (const auto family :
         {bodies<kChip, light>(), bodies<kChip, products>(), bodies<kChip, attention>(),
          bodies<kChip, indexer>(), bodies<kChip, recurrence>(), bodies<kChip, pooling>(),
          bodies<kChip, streams>(), bodies<kChip, sampler>()}) {
        for (const emulator::KernelBody& body : family) {
            all.at(std::ranges::find(kKernels, body.name, &KernelSignature::name) -
                   kKernels.begin()) = body;
        }
    }
    return all;
}

const emulator::KernelBody& body_of(Chip chip, Kernel kernel) {
    static const std::array all = {bodies_in_order<Chip::gfx950>(), bodies_in_order<Chip::gfx942>(),
                                   bodies_in_order<Chip::sm_90>()};
    return all[static_cast<std::size_t>(chip)][static_cast<std::size_t>(kernel)];
}

/// Like calloc, but no less aligned than a GPU's memory, so that the lines counted are a GPU's.
void* aligned_zeros(std::size_t bytes) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    void* memory = nullptr;
    if (posix_memalign(&memory, page, bytes) != 0) {
        return nullptr;
    }

    // Dropped pages read as zeros, and cost no memory until they are written.
    const std::size_t whole_pages = bytes - bytes % page;
    const std::size_t zeroed = madvise(memory, whole_pages, MADV_DONTNEED) == 0 ? whole_pages : 0;
    std::fill_n(static_cast<std::byte*>(memory) + zeroed, bytes - zeroed, std::byte{0});
    return memory;
}

/// Like a real one, it keeps the arguments that it was captured with.
class EmulatedGraph final : public Graph {
public:
    EmulatedGraph(Driver& driver, std::span<const Launch> launches)
        : driver_(driver), launches_(launches.begin(), launches.end()) {
        for (Launch& launch : launches_) {
            const auto* first = static_cast<const std::byte*>(launch.arguments);
            launch.arguments =
                arguments_.emplace_back(first, first + signature_of(launch.kernel).argument_bytes)
                    .data();
        }
    }

    void launch() override { driver_.launch(launches_); }

private:
    Driver& driver_;
    std::vector<Launch> launches_;
    std::vector<std::vector<std::byte>> arguments_;
};

class EmulatedDriver final : public Driver {
public:
    EmulatedDriver(Chip chip, int ordinal, std::size_t* traffic)
        : info_{.chip = chip,
                .name = "a GPU emulated on the CPU",
                .emulated = true,
                .ordinal = ordinal,
                .compute_units = emulator::kUnits,
                .workspace_bytes = kEmulatedWorkspace},
          processor_(lanes_of(chip)),
          traffic_(traffic) {}

    const DeviceInfo& info() const override { return info_; }

    std::size_t free_bytes() const override { return memory_bytes_ - used_bytes_; }

    // Each is an allocation of its own, so that AddressSanitizer sees a step past its end.
    std::byte* allocate(std::size_t bytes) override {
        void* memory = bytes <= free_bytes() ? aligned_zeros(bytes) : nullptr;
        if (memory == nullptr) {
            fail("the emulated GPU has no room for {} more", format_bytes(bytes));
        }
        used_bytes_ += bytes;
        return allocations_.emplace_back(static_cast<std::byte*>(memory), std::free).get();
    }

    std::byte* allocate_signals(std::size_t bytes) override { return allocate(bytes); }
    void reach(int /*ordinal*/) override {}
    void* stream() override { return this; }

    void upload(std::span<const std::byte> from, std::byte* to) override {
        std::ranges::copy(from, to);
    }

    // Kernels run at once, but results arrive as late as they may, so that an early read shows.
    void download(const std::byte* from, std::span<std::byte> to) override {
        arrivals_.expect(landings_.emplace_back(from, from + to.size()), to.data());
    }

    void copy(std::span<const std::byte> from, std::byte* to) override { upload(from, to); }

    void mark() override { marks_.push_back(arrivals_.count()); }

    void wait_for_mark() override {
        deliver_first(marks_.front());
        marks_.pop_front();
    }

    void wait() override { deliver_first(arrivals_.count()); }

    void launch(std::span<const Launch> launches) override {
        for (const Launch& launch : launches) {
            const auto& body = body_of(info_.chip, launch.kernel);
            try {
                const std::size_t bytes = processor_.run(body, launch.grid, launch.threads,
                                                         launch.arguments, traffic_ != nullptr);
                if (traffic_ != nullptr) {
                    *traffic_ += bytes;
                }
            } catch (const Error& error) {
                fail("the emulated kernel {} failed: {}", signature_of(launch.kernel).name,
                     error.what());
            }
        }
    }

    std::unique_ptr<Graph> capture(std::span<const Launch> launches) override {
        return std::make_unique<EmulatedGraph>(*this, launches);
    }

private:
    void deliver_first(std::int64_t count) {
        arrivals_.deliver_first(count);
        while (landings_.size() > arrivals_.waiting()) {
            landings_.pop_front();
        }
    }

    DeviceInfo info_;
    emulator::Processor processor_;
    std::size_t* traffic_;
    std::vector<std::unique_ptr<std::byte, decltype(&std::free)>> allocations_;
    std::size_t memory_bytes_ = std::min(available_memory(), kEmulatedMemory);
    std::size_t used_bytes_ = 0;

    Arrivals arrivals_;
    std::deque<std::vector<std::byte>> landings_;
    std::deque<std::int64_t> marks_;
};

}  // namespace

// The same structures are compiled for the emulator and for the chip.
const KernelTraits& traits_of(Chip chip, Kernel kernel) {
    return body_of(chip, kernel).traits;
}

std::unique_ptr<Driver> make_emulated_driver(Chip chip, int ordinal, std::size_t* traffic) {
    return std::make_unique<EmulatedDriver>(chip, ordinal, traffic);
}

}  // namespace halfbyte::gpu
