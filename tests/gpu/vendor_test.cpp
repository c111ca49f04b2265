// Our side of HIP, CUDA and NCCL, against stand-ins that run the emulator.

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <numeric>
#include <thread>

#include "backends/gpu/emulator/emulated_driver.h"
#include "backends/gpu/self_check.h"
#include "backends/gpu/vendors/code_objects.h"
#include "backends/gpu/vendors/collectives.h"
#include "backends/gpu/vendors/vendor_driver.h"
#include "support/errors.h"

namespace halfbyte::gpu {
namespace {

/// Work waits in its stream until the host waits for it, as late as a real driver may leave it.
struct StandIn {
    using Work = std::vector<std::function<void()>>;

    int major = 9;
    int minor = 5;
    Chip chip = Chip::gfx950;
    std::optional<Kernel> broken;
    int allocation_result = 0;

    std::unique_ptr<Driver> emulator;
    std::string_view module;
    Work stream;
    Work* capture = nullptr;
    std::deque<Work> graphs;
    int open_handles = 0;
    std::thread::id current_on;
};

StandIn stand_in;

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

int launch_kernel(Handle handle, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
                  unsigned, unsigned, Handle, void** parameters, void**) {
    const auto* signature = static_cast<const KernelSignature*>(handle);
    const auto kernel = static_cast<Kernel>(signature - kKernels.data());
    const Grid grid = {static_cast<int>(x), static_cast<int>(y), static_cast<int>(z)};
    const auto* first = static_cast<std::byte*>(parameters[0]);
    EXPECT_EQ(threads, kThreads);
    return enqueue_work([=, arguments = std::vector(first, first + signature->argument_bytes)] {
        if (kernel != stand_in.broken) {
            stand_in.emulator->launch(std::array{Launch{kernel, grid, arguments.data()}});
        }
    });
}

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
        .get_capability = [](int* major, int* minor,
                             int) { return *major = stand_in.major, *minor = stand_in.minor, 0; },
        .get_attribute = [](int* units, int, int) { return *units = 2, 0; },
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
                stand_in.module = code_object(stand_in.chip);
                stand_in.emulator = make_emulated_driver(stand_in.chip);
                return image == stand_in.module.data() ? open_handle(module, &stand_in) : 209;
            },
        .unload_module = close_handle,
        .get_kernel = find_kernel,
        .launch = launch_kernel,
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
        api.hip_set_device = [](int) { return select_device(); };
    } else {
        api.cuda_error_text = [](int, const char** text) { return *text = "out of memory", 0; };
        api.cuda_retain_context = [](Handle* context, int) { return *context = &stand_in, 0; };
        api.cuda_set_context = [](Handle) { return select_device(); };
    }
    return api;
}

class VendorDrivers : public testing::Test {
protected:
    void SetUp() override {
        if (code_object(Chip::gfx950).empty()) {
            GTEST_SKIP() << "this build has no code objects";
        }
        stand_in = {};
    }

    void TearDown() override { EXPECT_EQ(stand_in.open_handles, 0); }

    static std::unique_ptr<Driver> open(Vendor vendor, int ordinal = 0) {
        return make_vendor_driver(stand_in_api(vendor), ordinal);
    }
};

TEST_F(VendorDrivers, RunOpsAndGraphsOnEachChipFromAnyThread) {
    for (const auto& [chip, major, minor] : {std::tuple{Chip::gfx950, 9, 5},
                                             {Chip::gfx942, 9, 4},
                                             {Chip::sm_90, 9, 0},
                                             {Chip::sm_90, 10, 0}}) {
        stand_in = {major, minor, chip};
        GpuBackend backend(open(chip == Chip::sm_90 ? Vendor::cuda : Vendor::hip));
        const Floats value = backend.allocate<float>(1, 32);
        const Floats total = backend.allocate<float>(1, 32);
        const std::array parts = {total, value};

        std::thread([&] {
            for (int step = 1; step <= 3; ++step) {
                backend.upload(std::vector<float>(32, step), value);
                for (int i = 0; i < 5; ++i) {
                    backend.run(op::Sum{parts, total});
                }
            }
            EXPECT_EQ(backend.download(total), std::vector<float>(32, 5 * (1 + 2 + 3)));
        }).join();
        EXPECT_EQ(stand_in.graphs.size(), 1);
    }
}

TEST_F(VendorDrivers, WaitForOneStepWhileTheNextIsStillInTheStream) {
    GpuBackend backend(open(Vendor::hip));
    const Floats value = backend.allocate<float>(1, 1);
    const Floats twice = backend.allocate<float>(1, 1);
    std::array<float, 3> results = {};
    for (int step = 0; step < 3; ++step) {
        backend.upload(std::vector<float>(1, step + 1), value);
        backend.run(op::Sum{std::array{value, value}, twice});
        backend.download_later(twice, &results.at(step));
        backend.end_step();
    }

    backend.wait_for_step();
    EXPECT_EQ(results, (std::array<float, 3>{2, 0, 0}));
    EXPECT_FALSE(stand_in.stream.empty());
    backend.download(value);
    EXPECT_EQ(results, (std::array<float, 3>{2, 4, 6}));
    backend.wait_for_step();
}

TEST_F(VendorDrivers, CopyMoreThanTheirPinnedMemoryHolds) {
    std::vector<std::uint64_t> values((std::size_t{65} << 20) / sizeof(std::uint64_t));
    for (std::size_t i = 0; i < values.size(); i += 1001) {
        values[i] = i;
    }
    GpuBackend backend(open(Vendor::hip));
    EXPECT_TRUE(backend.download(backend.constant(values, 1)) == values);
}

TEST_F(VendorDrivers, SayWhatIsWrong) {
    EXPECT_TRUE(fails_with([] { open(Vendor::hip, 1); }, {"GPU 1", "HIP finds only 1"}));
    stand_in = {.major = 11, .minor = 0};
    EXPECT_TRUE(fails_with([] { open(Vendor::hip); }, {"Stand-in", "gfx110", "gfx950 or gfx942"}));
    stand_in = {.major = 8, .minor = 6};
    EXPECT_TRUE(fails_with([] { open(Vendor::cuda); }, {"sm_86", "sm_90 or later"}));
    stand_in = {.chip = Chip::gfx942};
    EXPECT_TRUE(fails_with([] { open(Vendor::hip); }, {"load the kernels", "error 209"}));
    EXPECT_EQ(stand_in.open_handles, 0);

    stand_in = {};
    const auto driver = open(Vendor::hip);
    stand_in.allocation_result = 2;
    EXPECT_TRUE(
        fails_with([&] { driver->allocate(1000); }, {"HIP could not allocate", "out of memory"}));

    EXPECT_TRUE(fails_with([] { SharedLibrary("A driver", {"libabsent.so.1"}); },
                           {"A driver is not installed", "libabsent.so.1"}));
    EXPECT_TRUE(fails_with([] { load_api(Vendor::cuda, {"", {"libm.so.6"}}); }, {"lacks cuInit"}));
}

TEST_F(VendorDrivers, RefuseToServeWithAKernelThatIsWrong) {
    stand_in.broken = Kernel::embed;
    GpuBackend backend(open(Vendor::hip));
    EXPECT_TRUE(fails_with([&] { SelfCheck(backend).check_all(); },
                           {"serves nothing", "Kernel embed", "the error is 1"}));
}

// Two ranks on one thread: the first one's message is there before the second asks.
TEST(LibraryGroup, MovesTensorsBetweenDevices) {
    static std::vector<float> message;
    static bool in_group = false;
    const CollectiveApi api = {
        .error_text = [](int) { return "invalid usage"; },
        .make_id = [](CollectiveId* id) { return id->bytes.back() = 'x', 0; },
        .join = [](Handle*, int, CollectiveId id, int) { return id.bytes.back() == 'x' ? 0 : 5; },
        .leave = [](Handle) { return 0; },
        .start_group = [] { return in_group = true, 0; },
        .end_group = [] { return in_group = false, 0; },
        .send =
            [](const void* from, std::size_t count, int, int peer, Handle, Handle) {
                message.assign(static_cast<const float*>(from),
                               static_cast<const float*>(from) + count);
                return in_group && peer == 1 ? 0 : 5;
            },
        .receive =
            [](void* to, std::size_t count, int, int peer, Handle, Handle) {
                std::ranges::copy(message, static_cast<float*>(to));
                return in_group && peer == 0 && count == message.size() ? 0 : 5;
            }};

    GpuBackend sender(make_emulated_driver(Chip::gfx950, 0));
    GpuBackend receiver(make_emulated_driver(Chip::gfx950, 1));
    std::string id;
    const auto first = make_library_group(api, sender.device(), 0, 2,
                                          [&](const std::string& own) { return id = own; });
    const auto second =
        make_library_group(api, receiver.device(), 1, 2, [&](const std::string&) { return id; });

    const Floats half = sender.constant(std::vector<float>(64, 1.5F), 32);
    const Floats whole = sender.allocate<float>(2, 32);
    sender.run(op::Sum{std::array{half, half}, whole});
    std::array<Floats, 2> incoming = {};
    first->exchange(std::array{Floats{}, whole}, incoming, [] {});

    const Floats arrived = receiver.allocate<float>(2, 32);
    incoming[0] = {.rows = 2, .width = 32, .row_stride = 32};
    second->exchange(std::array<Floats, 2>{}, incoming,
                     [&] { receiver.run(op::Sum{std::span(incoming).first(1), arrived}); });
    EXPECT_EQ(receiver.download(arrived), std::vector<float>(64, 3));

    incoming[0].rows = 1;
    EXPECT_TRUE(fails_with([&] { second->exchange(std::array<Floats, 2>{}, incoming, [] {}); },
                           {"could not receive", "invalid usage"}));
}

}  // namespace
}  // namespace halfbyte::gpu
