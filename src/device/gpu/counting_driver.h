#pragma once

#include <memory>
#include <vector>

#include "device/gpu/driver.h"

namespace halfbyte::gpu {

/// A point inside a kernel at which it waits for the same kernel on other ranks.
struct Meeting {
    int peers = 0;              // that this rank has written to since the last
    double bytes = 0;           // to all of them together
    bool leaves_group = false;  // its attention group
};

struct CountedLaunch {
    Kernel kernel{};
    Grid grid;
    int threads = 0;
    std::vector<Meeting> meetings;  // one after the other

    std::int64_t blocks() const { return std::int64_t{grid.x} * grid.y * grid.z; }
};

/// Stands for such a device, and only adds each launch to `launches`. It has no memory: its
/// addresses lead nowhere, and a download gives zeros.
std::unique_ptr<Driver> make_counting_driver(const DeviceInfo& device,
                                             std::vector<CountedLaunch>& launches);

}  // namespace halfbyte::gpu
