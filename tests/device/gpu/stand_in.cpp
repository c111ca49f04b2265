#include "device/gpu/stand_in.h"

#include <cstring>

#include "device/gpu/device.h"
#include "device/gpu/emulator/emulated_driver.h"

namespace halfbyte::gpu {

StandIn stand_in;

namespace {

int enqueue_work(std::function<void()> work) {
    EXPECT_EQ(stand_in.current_on, std::this_thread::get_id());
    (stand_in.capture != nullptr ? *stand_in.capture : stand_in.stream).push_back(std::move(work));
    return 0;
}

int open_memory(void** memory, std::size_t bytes) {
    if (stand_in.allocation_result == 0) {
        *memory = std::malloc(bytes);
        std::memset(*memory, 0xFF, std::min<std::size_t>(bytes, 1 << 20));
        ++stand_in.open_handles;
    }
    return stand_in.allocation_result;
}

int close_handle(Handle /*handle*/) {
    --stand_in.open_handles;
    return 0;
}

int close_memory(void* memory) {
    std::free(memory);
    return close_handle(nullptr);
}

int open_handle(Handle* handle, Handle value) {
    *handle = value;
    ++stand_in.open_handles;
    return 0;
}

int select_device() {
    stand_in.current_on = std::this_thread::get_id();
    return 0;
}

/// A kernel's name must be in the real code object.
int find_kernel(Handle* handle, Handle /*module*/, const char* symbol) {
    const auto* found = std::ranges::find(kKernels, symbol + 3, &KernelSignature::name);
    *handle = const_cast<KernelSignature*>(found);
    return stand_in.module.find(symbol) == std::string_view::npos ? 500 : 0;
}

void run_kernel(const Launch& launch) {
    stand_in.on_kernel(launch);
    if (launch.kernel == Kernel::read_clock) {
        *address_of(static_cast<const op::ReadClock*>(launch.arguments)->output) =
            1e-6 * stand_in.microseconds;
    } else if (launch.kernel != stand_in.broken) {
        stand_in.emulator->launch({&launch, 1});
    }
}

int launch_kernel(Handle handle, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
                  unsigned, unsigned, Handle, void** parameters, void**) {
    if (handle == nullptr) {
        return 400;
    }
    const auto* signature = static_cast<const KernelSignature*>(handle);
    const auto kernel = static_cast<Kernel>(signature - kKernels.data());
    const Grid grid = {static_cast<int>(x), static_cast<int>(y), static_cast<int>(z)};
    const auto* first = static_cast<std::byte*>(parameters[0]);
    EXPECT_LE(threads, traits_of(stand_in.chip, kernel).threads);
    const bool in_graph = stand_in.capture != nullptr;
    return enqueue_work([=, arguments = std::vector(first, first + signature->argument_bytes)] {
        stand_in.microseconds += in_graph ? 1 : StandIn::kLoneLaunchMicroseconds;
        run_kernel({kernel, grid, static_cast<int>(threads), arguments.data()});
    });
}

}  // namespace

VendorApi stand_in_api(Vendor vendor) {
    const auto copy = [](void* to, void* from, std::size_t bytes, Handle) {
        return enqueue_work([=] { std::memcpy(to, from, bytes); });
    };
    VendorApi api = {
        .vendor = vendor,
        .init = [](unsigned) { return 0; },
        .count_devices = [](int* count) { return *count = 1, 0; },
        .get_device = [](int* device, int ordinal) { return *device = ordinal, 0; },
        .get_name = [](char* name, int size,
                       int) { return std::snprintf(name, size, "Stand-in"), 0; },
        .get_bus_id = [](char* id, int size,
                         int) { return std::snprintf(id, size, "0000:3B:00.0"), 0; },
        .get_capability = [](int* major, int* minor,
                             int) { return *major = stand_in.major, *minor = stand_in.minor, 0; },
        .get_attribute =
            [](int* value, int attribute, int) {
                return *value = attribute == kCudaSharedBytesOfBlock ? stand_in.shared_bytes : 2, 0;
            },
        .get_memory = [](std::size_t* free,
                         std::size_t* total) { return *free = *total = std::size_t{4} << 30, 0; },
        .allocate = open_memory,
        .free = close_memory,
        .allocate_pinned = [](void** memory, std::size_t bytes,
                              unsigned) { return open_memory(memory, bytes); },
        .free_pinned = close_memory,
        .fill =
            [](void* memory, unsigned char value, std::size_t bytes, Handle) {
                // The tests use only the start of a slab, and the workspace needs no zeros.
                return enqueue_work(
                    [=] { std::memset(memory, value, std::min<std::size_t>(bytes, 16 << 20)); });
            },
        .copy_in = copy,
        .copy_out = copy,
        .copy =
            [](void* to, void* from, std::size_t bytes, Handle) {
                return enqueue_work([=] {
                    stand_in.microseconds += StandIn::kLoneLaunchMicroseconds;
                    std::memcpy(to, from, bytes);
                });
            },
        .create_stream = [](Handle* stream, unsigned) { return open_handle(stream, &stand_in); },
        .destroy_stream = close_handle,
        .wait =
            [](Handle) {
                for (const auto& work : std::exchange(stand_in.stream, {})) {
                    work();
                }
                return 0;
            },
        .create_event = [](Handle* event, unsigned) { return open_handle(event, new bool()); },
        .record_event =
            [](Handle event, Handle) {
                return enqueue_work([=] { *static_cast<bool*>(event) = true; });
            },
        .wait_for_event =
            [](Handle event) {
                while (!*static_cast<bool*>(event)) {
                    stand_in.stream.front()();
                    stand_in.stream.erase(stand_in.stream.begin());
                }
                return 0;
            },
        .destroy_event =
            [](Handle event) {
                delete static_cast<bool*>(event);
                return close_handle(nullptr);
            },
        .load_module =
            [](Handle* module, const void* image) {
                stand_in.module =
                    code_object({.chip = stand_in.chip,
                                 .has_wgmma = stand_in.chip == Chip::sm_90 && stand_in.major == 9});
                stand_in.emulator = make_emulated_driver(stand_in.chip);
                const std::string_view given(static_cast<const char*>(image),
                                             stand_in.module.size());
                return given == stand_in.module ? open_handle(module, &stand_in) : 209;
            },
        .unload_module = close_handle,
        .get_kernel = find_kernel,
        .begin_capture = [](Handle,
                            int) { return stand_in.capture = &stand_in.graphs.emplace_back(), 0; },
        .end_capture =
            [](Handle, Handle* graph) {
                return open_handle(graph, std::exchange(stand_in.capture, nullptr));
            },
        .instantiate = [](Handle* instance, Handle graph,
                          unsigned long long) { return open_handle(instance, graph); },
        .destroy_graph = close_handle,
        .launch_graph =
            [](Handle instance, Handle) {
                std::ranges::for_each(*static_cast<StandIn::Work*>(instance), enqueue_work);
                return 0;
            },
        .destroy_instance = close_handle,
    };
    if (vendor == Vendor::hip) {
        api.hip_error_text = [](int) { return "out of memory"; };
        api.hip_allocate_with_flags = [](void** memory, std::size_t bytes, unsigned) {
            return open_memory(memory, bytes);
        };
        api.hip_launch = launch_kernel;
        api.hip_set_device = [](int) { return select_device(); };
    } else {
        api.cuda_error_text = [](int, const char** text) { return *text = "out of memory", 0; };
        api.cuda_retain_context = [](Handle* context, int) { return *context = &stand_in, 0; };
        api.cuda_get_version = [](int* version) { return *version = stand_in.cuda_version, 0; };
        api.cuda_set_kernel_attribute = [](Handle, int, int bytes) {
            return bytes <= stand_in.shared_bytes ? 0 : 1;
        };
        api.cuda_launch = [](const CudaLaunch* how, Handle kernel, void** parameters, void**) {
            stand_in.early_starts.push_back(how->attribute_count > 0);
            return launch_kernel(kernel, how->grid[0], how->grid[1], how->grid[2], how->block[0], 1,
                                 1, how->shared_bytes, how->stream, parameters, nullptr);
        };
        api.cuda_set_context = [](Handle) { return select_device(); };
    }
    return api;
}

}  // namespace halfbyte::gpu
