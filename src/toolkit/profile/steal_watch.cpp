#include "toolkit/profile/steal_watch.h"

#include <array>
#include <fstream>
#include <numeric>
#include <string>

namespace halfbyte {

bool StealWatch::was_disturbed() const {
    constexpr double kMostStolenShare = 0.02;
    const Ticks now = read_ticks();
    return now.stolen - start_.stolen > kMostStolenShare * (now.all - start_.all);
}

StealWatch::Ticks StealWatch::read_ticks() {
    std::ifstream stat("/proc/stat");
    std::string label;
    std::array<double, 8> columns = {};  // from user to steal
    stat >> label;
    for (double& column : columns) {
        stat >> column;
    }
    return {std::reduce(columns.begin(), columns.end()), columns.back()};
}

}  // namespace halfbyte
