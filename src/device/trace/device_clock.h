#pragma once

#include <functional>

#include "device/backend.h"

namespace halfbyte {

/// Times work on a device's own clock, which the host's delays do not reach.
class DeviceClock {
public:
    explicit DeviceClock(Backend& device)
        : device_(device), readings_(device.allocate<double>(2)) {}

    void start() { device_.run(op::ReadClock{readings_.first_rows(1)}); }
    void stop() { device_.run(op::ReadClock{readings_.row_range(1, 1)}); }

    /// From the last start to the last stop. Waits for the device.
    double seconds() {
        const std::vector<double> readings = device_.download(readings_);
        return readings[1] - readings[0];
    }

    /// Each call of the result runs these ops and gives their seconds. On a GPU they are one graph
    /// with the two readings, so the host launches nothing between those.
    std::function<double()> record(std::function<void()> enqueue) {
        auto replay = device_.record([this, enqueue = std::move(enqueue)] {
            start();
            enqueue();
            stop();
        });
        return [this, replay = std::move(replay)] {
            replay();
            return seconds();
        };
    }

private:
    Backend& device_;
    Tensor<double> readings_;
};

}  // namespace halfbyte
