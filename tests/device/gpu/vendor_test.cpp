// Our side of HIP, CUDA and NCCL, against stand-ins that run the emulator.

#include <gtest/gtest.h>

#include <thread>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/self_check.h"
#include "device/gpu/stand_in.h"
#include "device/gpu/vendors/collectives.h"
#include "support/errors.h"

namespace halfbyte::gpu {
namespace {

class VendorDrivers : public WithStandIn {};

TEST_F(VendorDrivers, RunOpsAndGraphsOnEachChipFromAnyThread) {
    for (const auto& [chip, major, minor] : {std::tuple{Chip::gfx950, 9, 5},
                                             {Chip::gfx942, 9, 4},
                                             {Chip::sm_90, 9, 0},
                                             {Chip::sm_90, 10, 0}}) {
        stand_in = {major, minor, chip};
        GpuBackend backend(open(chip == Chip::sm_90 ? Vendor::cuda : Vendor::hip));
        EXPECT_EQ(backend.device().info().bus_id, "0000:3B:00.0");
        const Floats value = backend.allocate<float>(1, 32);
        const Floats total = backend.allocate<float>(1, 32);
        const std::array parts = {total, value};

        std::thread([&] {
            for (int step = 1; step <= 3; ++step) {
                backend.upload(std::vector<float>(32, step), value);
                backend.replay("five sums", [&] {
                    for (int i = 0; i < 5; ++i) {
                        backend.run(op::Sum{parts, total});
                    }
                });
            }
            EXPECT_EQ(backend.download(total), std::vector<float>(32, 5 * (1 + 2 + 3)));
        }).join();
        EXPECT_EQ(stand_in.graphs.size(), 1);
    }
}

TEST_F(VendorDrivers, PassTheSelfCheckOnAChipWithLittleSharedMemory) {
    stand_in = {.major = 12, .minor = 0, .chip = Chip::sm_90, .shared_bytes = 99 << 10};
    GpuBackend backend(open(Vendor::cuda));
    EXPECT_NO_THROW(SelfCheck(backend).check_all());
    EXPECT_LT(backend.variants({}, 1).size(),
              GpuBackend(make_emulated_driver(Chip::sm_90)).variants({}, 1).size());
}

TEST_F(VendorDrivers, StartNoKernelEarlyAfterACopyOrAroundABarrier) {
    for (const int version : {12'020, 12'030}) {
        stand_in = {.major = 9, .minor = 0, .chip = Chip::sm_90, .cuda_version = version};
        const auto driver = open(Vendor::cuda);
        const Idle nothing;
        const PeerBarrier nobody;
        const Launch idle = {.kernel = Kernel::idle, .arguments = &nothing};
        const Launch barrier = {.kernel = Kernel::peer_barrier, .arguments = &nobody};
        driver->launch(std::array{idle, idle, barrier, idle, idle});

        const bool early = version == 12'030;
        EXPECT_EQ(stand_in.early_starts, (std::vector{false, early, false, false, early}));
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

TEST_F(VendorDrivers, GetNoGridWithMoreRowsThanAGpuTakes) {
    constexpr int kRows = kMostBlocksInYAndZ + 2;
    std::vector<int> rows_of_grids;
    stand_in.broken = Kernel::attend_grouped;  // which would take long to emulate
    stand_in.on_kernel = [&](const Launch& launch) { rows_of_grids.push_back(launch.grid.z); };

    GpuBackend backend(open(Vendor::hip));
    backend.reserve({.context_length = 1});
    const Ints zeros = backend.allocate<std::int32_t>(kRows);
    const Floats rows = backend.allocate_activations(kRows, 32);
    const Cache keys = {backend.allocate_bytes(64), {.width = 32}};
    const Cache values = {backend.allocate_bytes(64), keys.shape};
    backend.run(op::Attend{{zeros, zeros, zeros, 1}, rows, {&keys, 1}, values, {}, 1, rows});
    backend.download(zeros);
    EXPECT_EQ(rows_of_grids, (std::vector{kMostBlocksInYAndZ, 2}));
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
TEST(LibraryCommunicator, MovesTensorsBetweenDevices) {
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
    const auto first = make_library_communicator(api, sender.device(), 0, 2,
                                                 [&](const std::string& own) { return id = own; });
    const auto second = make_library_communicator(api, receiver.device(), 1, 2,
                                                  [&](const std::string&) { return id; });

    const Floats half = sender.allocate<float>(2, 32);
    const Floats whole = sender.allocate<float>(2, 32);
    const Floats arrived = receiver.allocate<float>(2, 32);
    second->reserve(64);
    const std::size_t reserved = receiver.allocated_bytes();
    std::array<Floats, 2> incoming = {};

    // The second time, each replays its graph and the library's calls in their order.
    for (const float value : {1.5F, 4.0F}) {
        sender.upload(std::vector<float>(64, value), half);
        sender.replay("send", [&] {
            sender.run(op::Sum{std::array{half, half}, whole});
            first->exchange(std::array{Floats{}, whole}, incoming, [] {});
        });
        receiver.replay("receive", [&] {
            incoming[0] = {.rows = 2, .width = 32, .row_stride = 32};
            second->exchange(std::array<Floats, 2>{}, incoming,
                             [&] { receiver.run(op::Sum{std::span(incoming).first(1), arrived}); });
        });
        EXPECT_EQ(receiver.download(arrived), std::vector<float>(64, 2 * value));
    }
    EXPECT_EQ(receiver.device().counts().recordings, 1);
    EXPECT_EQ(receiver.allocated_bytes(), reserved);

    incoming[0].rows = 1;
    EXPECT_TRUE(fails_with([&] { second->exchange(std::array<Floats, 2>{}, incoming, [] {}); },
                           {"could not receive", "invalid usage"}));
}

}  // namespace
}  // namespace halfbyte::gpu
