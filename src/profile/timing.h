#pragma once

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
