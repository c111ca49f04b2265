#pragma once

#include <array>
#include <fstream>
#include <numeric>
#include <string>

namespace halfbyte {

/// Notices when a hypervisor takes the CPU away, which spoils a timing.
class StealWatch {
public:
    /// Since this was made.
    bool was_disturbed() const {
        constexpr double kMostStolenShare = 0.02;
        const Ticks now = read_ticks();
        return now.stolen - start_.stolen > kMostStolenShare * (now.all - start_.all);
    }

private:
    struct Ticks {
        double all = 0;
        double stolen = 0;
    };

    static Ticks read_ticks() {
        std::ifstream stat("/proc/stat");
        std::string label;
        std::array<double, 8> columns = {};  // from user to steal
        stat >> label;
        for (double& column : columns) {
            stat >> column;
        }
        return {std::reduce(columns.begin(), columns.end()), columns.back()};
    }

    Ticks start_ = read_ticks();
};

}  // namespace halfbyte
