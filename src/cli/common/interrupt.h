#pragma once

#include <chrono>

namespace halfbyte {

/// While one exists, the first SIGINT or SIGTERM is only noted. A second ends the process.
class Interrupt {
public:
    enum class Signals { keyboard, keyboard_and_termination };

    explicit Interrupt(Signals signals);
    Interrupt(const Interrupt&) = delete;
    Interrupt& operator=(const Interrupt&) = delete;
    ~Interrupt();

    /// Whether one arrived for the latest of these, which may be gone by now.
    static bool arrived();

    /// Whether it arrived in that time.
    bool wait_for(std::chrono::milliseconds time) const;
};

}  // namespace halfbyte
