#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace halfbyte {

class Stopwatch {
public:
    double seconds() const {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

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

/// How much must pass through a device before its caches are sure to hold nothing older. An
/// MI355X's last level has 256 MB, and a server CPU's grows with its cores.
constexpr std::size_t cold_bytes_for(int cpu_threads = 0) {
    return std::max(std::size_t{512} << 20, cpu_threads * (std::size_t{24} << 20));
}

/// Of at least one value.
double median(std::vector<double> values);

/// The same for a field or a function of each item.
template <class Item, class Field>
double median(const std::vector<Item>& items, const Field& field) {
    std::vector<double> values;
    values.reserve(items.size());
    for (const Item& item : items) {
        values.push_back(std::invoke(field, item));
    }
    return median(std::move(values));
}

}  // namespace halfbyte
