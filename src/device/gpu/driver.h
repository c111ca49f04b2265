#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "device/gpu/kernel.h"

namespace halfbyte::gpu {

struct DeviceInfo {
    Chip chip = Chip::gfx950;
    std::string name;
    std::string bus_id;  // such as 0000:3B:00.0; empty if it is not known
    bool emulated = false;
    int ordinal = 0;
    int compute_units = 0;
    int shared_bytes = 227 << 10;  // the most that one of NVIDIA's blocks can have
    bool has_wgmma = false;
    std::size_t workspace_bytes = 0;  // that suit it
    std::size_t slab_bytes = 0;       // smaller allocations are best cut from one of this size
};

inline bool can_run(const DeviceInfo& device, Kernel kernel) {
    return has_kernel(device.chip, kernel) &&
           traits_of(device.chip, kernel).shared_bytes <= device.shared_bytes;
}

/// Launches that can be repeated with one call. It must not outlive its driver.
class Graph {
public:
    virtual ~Graph() = default;
    virtual void launch() = 0;
};

/// One device and one stream of work on it. One thread at a time may call it. Failures throw Error.
class Driver {
public:
    virtual ~Driver() = default;

    virtual const DeviceInfo& info() const = 0;
    virtual std::size_t free_bytes() const = 0;

    /// Zeros, which live as long as the driver.
    virtual std::byte* allocate(std::size_t bytes) = 0;

    /// The same, but a running kernel sees what other devices write there.
    virtual std::byte* allocate_signals(std::size_t bytes) = 0;

    /// Lets kernels use the memory of another device of this process.
    virtual void reach(int ordinal) = 0;

    /// Takes its turn in the stream. `from` may be reused at once.
    virtual void upload(std::span<const std::byte> from, std::byte* to) = 0;

    /// Takes its turn in the stream. `to` is filled by the wait that covers that turn.
    virtual void download(const std::byte* from, std::span<std::byte> to) = 0;

    /// Within the device, by the vendor's own means. It takes its turn in the stream.
    virtual void copy(std::span<const std::byte> from, std::byte* to) = 0;

    /// Notes this place in the stream.
    virtual void mark() = 0;

    /// For the oldest mark that has not been waited for, or for the whole stream.
    virtual void wait_for_mark() = 0;
    virtual void wait() = 0;

    virtual void launch(std::span<const Launch> launches) = 0;

    /// Runs nothing yet.
    virtual std::unique_ptr<Graph> capture(std::span<const Launch> launches) = 0;

    /// The vendor's handle, for its library of collectives. It makes the device the current one.
    virtual void* stream() = 0;
};

}  // namespace halfbyte::gpu
