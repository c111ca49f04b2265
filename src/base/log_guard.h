#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>

namespace halfbyte {

/// Whether up to 4 KiB can be written to a descriptor without waiting for its reader.
bool is_writable_now(int descriptor);

/// From now on the log waits for no reader, and a line that comes again and again is thinned out.
void guard_log();

/// Decides which lines a guarded log writes. For one thread at a time.
class LogGuard {
public:
    using Time = std::chrono::steady_clock::time_point;

    static constexpr int kRepeatsAMinute = 10;

    /// What to write in the line's place, which may be nothing. Lines that begin alike are repeats.
    std::string admit(std::string_view line, bool may_repeat, bool is_writable, Time now);

private:
    Time minute_ends_;
    std::map<std::string, int> repeats_;
    std::size_t dropped_ = 0;
};

}  // namespace halfbyte
