#pragma once

namespace halfbyte {

/// Notices when a hypervisor takes the CPU away, which spoils a timing.
class StealWatch {
public:
    /// Since this was made.
    bool was_disturbed() const;

private:
    struct Ticks {
        double all = 0;
        double stolen = 0;
    };
    static Ticks read_ticks();

    Ticks start_ = read_ticks();
};

}  // namespace halfbyte
