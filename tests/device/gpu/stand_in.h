#pragma once

// Stand-ins for HIP's and CUDA's drivers, which run the emulator.

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "device/gpu/vendors/vendor_driver.h"

namespace halfbyte::gpu {

/// Work waits in its stream until the host waits for it, as late as a real driver may leave it.
struct StandIn {
    using Work = std::vector<std::function<void()>>;

    /// Its clock is made up: a kernel in a graph takes a microsecond, and any other takes this
    /// long.
    static constexpr double kLoneLaunchMicroseconds = 1000;

    int major = 9;
    int minor = 5;
    Chip chip = Chip::gfx950;
    int shared_bytes = 227 << 10;
    int cuda_version = 13'000;
    std::optional<Kernel> broken;
    int allocation_result = 0;
    std::function<void(const Launch&)> on_kernel = [](const Launch&) {};

    std::unique_ptr<Driver> emulator;
    std::string module;
    Work stream;
    Work* capture = nullptr;
    std::deque<Work> graphs;
    std::vector<bool> early_starts;  // of each of CUDA's launches
    double microseconds = 0;
    int open_handles = 0;
    std::thread::id current_on;
};

extern StandIn stand_in;

VendorApi stand_in_api(Vendor vendor);

class WithStandIn : public testing::Test {
protected:
    void SetUp() override {
        if (packed_code_object({.chip = Chip::gfx950}).empty()) {
            GTEST_SKIP() << "this build has no code objects";
        }
        stand_in = {};
    }

    void TearDown() override { EXPECT_EQ(stand_in.open_handles, 0); }

    static std::unique_ptr<Driver> open(Vendor vendor, int ordinal = 0) {
        return make_vendor_driver(stand_in_api(vendor), ordinal);
    }
};

}  // namespace halfbyte::gpu
