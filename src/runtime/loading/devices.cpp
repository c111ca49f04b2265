#include "runtime/loading/devices.h"

#include <algorithm>

#include "base/log.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/peer_communicator.h"
#include "device/gpu/self_check.h"
#include "device/gpu/vendors/collectives.h"
#include "device/gpu/vendors/vendor_driver.h"
#include "distributed/placement.h"
#include "engine/runner/workload.h"

namespace halfbyte {
namespace {

// A GPU waits this long for another, and a rank for its GPU, besides --rank-timeout.
constexpr std::chrono::seconds kLongestStep{60};

std::optional<gpu::Vendor> vendor_of(Device device) {
    if (device != Device::hip && device != Device::cuda) {
        return std::nullopt;
    }
    return device == Device::hip ? gpu::Vendor::hip : gpu::Vendor::cuda;
}

Device look_for_gpu(int first) {
    for (const Device device : {Device::hip, Device::cuda}) {
        gpu::VendorApi api;
        int visible = 0;
        try {
            api = gpu::load_api(*vendor_of(device));
            visible = gpu::count_devices(api);
        } catch (const Error&) {
            continue;  // Most machines have no such GPU. --device hip or cuda gives the reason.
        }
        if (first > 0 && first >= visible) {
            fail("--base-gpu-id is {}, but the number of visible GPUs is {}", first, visible);
        }
        try {
            gpu::find_device(api, first);
            return device;
        } catch (const Error& error) {
            log_warning("A GPU is left unused: {}", error.what());
        }
    }
    return Device::cpu;
}

/// Said first, or the user would install a driver only to learn this.
void require_kernels(gpu::Vendor vendor) {
    const gpu::Chip chip = vendor == gpu::Vendor::hip ? gpu::Chip::gfx950 : gpu::Chip::sm_90;
    if (gpu::packed_code_object({.chip = chip}).empty()) {
        fail(
            "this halfbyte was built without the kernels for {}, which take clang-22 and lld-22; "
            "`make build GPU=1` adds them",
            name_of(vendor));
    }
}

std::unique_ptr<gpu::Driver> open_driver(const ModelOptions& options, int rank,
                                         std::size_t* traffic) {
    const Device device = chosen_device(options);
    if (const std::optional<gpu::Vendor> vendor = vendor_of(device)) {
        require_kernels(*vendor);
        const gpu::VendorApi api = gpu::load_api(*vendor);
        return gpu::make_vendor_driver(api, gpu_of_rank(options, rank, gpu::count_devices(api)));
    }
    const int chip = static_cast<int>(device) - static_cast<int>(Device::emulated_gfx950);
    return gpu::make_emulated_driver(gpu::kChips.at(chip), rank, traffic);
}

std::unique_ptr<Communicator> join_gpus(const ModelOptions& options, gpu::Device& device, int rank,
                                        ControlPlane& control_plane, const RankPlace& place) {
    const int member = place.shard.rank;
    const int members = place.shard.layout.tp;
    if (!control_plane.spans_processes()) {
        return gpu::make_peer_communicator(device, *place.communicator, member, members,
                                           options.ranks.rank_timeout + kLongestStep.count());
    }
    const std::optional<gpu::Vendor> vendor = vendor_of(chosen_device(options));
    if (!vendor) {
        fail("emulated GPUs can share a model only in one process, without a launcher");
    }
    return gpu::make_library_communicator(
        gpu::load_collectives(*vendor), device, member, members,
        [&](const std::string& own) { return control_plane.all_gather(rank, own)[rank - member]; });
}

}  // namespace

Device chosen_device(const ModelOptions& options) {
    if (options.device != Device::automatic) {
        return options.device;
    }
    static const Device found = look_for_gpu(options.first_gpu);
    return found;
}

bool is_gpu(Device device) {
    return device >= Device::hip;
}

bool is_emulated(Device device) {
    return device >= Device::emulated_gfx950;
}

int gpu_of_rank(const ModelOptions& options, int rank, int visible) {
    const std::optional<Launch> launch = options.ranks.launch();
    const int first = options.first_gpu;
    return first + (launch ? launch->local_rank % std::max(visible - first, 1) : rank);
}

std::unique_ptr<GpuBackend> open_gpu(const ModelOptions& options, int rank, std::size_t* traffic) {
    return std::make_unique<GpuBackend>(open_driver(options, rank, traffic), options.activations);
}

std::optional<LocalWorkers::Gpus> gpus_for_workers(const ModelOptions& options) {
    const Device device = chosen_device(options);
    const auto node_of = [&options, vendor = vendor_of(device)](int rank) -> std::optional<int> {
        if (!vendor) {
            return std::nullopt;
        }
        const gpu::VendorApi api = gpu::load_api(*vendor);
        const int ordinal = gpu_of_rank(options, rank, gpu::count_devices(api));
        return node_of_pci_device(gpu::find_device(api, ordinal).bus_id);
    };
    return is_gpu(device) ? std::optional(LocalWorkers::Gpus{node_of, kLongestStep}) : std::nullopt;
}

std::unique_ptr<GpuBackend> start_gpu_rank(const ModelOptions& options, int rank,
                                           ControlPlane* control_plane, RankPlace& place) {
    if (rank == 0) {
        log_info("Self-check: comparing the GPU's kernels with the reference");
    }
    // Emulated chips are all alike, so one check speaks for them all.
    const auto open = [&] { return open_gpu(options, rank); };
    const bool is_checked = rank == 0 || vendor_of(chosen_device(options));
    std::unique_ptr<GpuBackend> backend = is_checked ? open_after_self_check(open) : open();
    place.pool = nullptr;
    place.neighbours = 1;
    place.held_shards = 1;
    if (place.shard.layout.tp > 1) {
        place.communicator =
            backend->keep(join_gpus(options, backend->device(), rank, *control_plane, place));
        check_links(*backend, *place.communicator, place.shard.rank, place.shard.layout.tp);
    }
    return backend;
}

void rehearse_step(ModelRunner& runner, GpuBackend& gpu, const Layout& layout) {
    // A draft brings in the MTP layer. With the one that follows, the step takes four positions.
    const Capacity capacity = runner.capacity();
    const bool drafts =
        capacity.speculation.method == DraftMethod::mtp && capacity.context_length >= 4;
    const Workload step = drafts ? Workload{.depth = 1, .drafts = 1} : Workload{};

    const std::vector plans(layout.attention_groups(), plan_of(step, capacity, {}, 0));
    gpu.device().rehearse([&] {
        runner.start_together(plans);
        runner.finish();
    });
}

}  // namespace halfbyte
