#include "device/trace/random_data.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "base/counter_rng.h"

namespace halfbyte {

std::vector<std::int32_t> counting(int count, int first) {
    std::vector<std::int32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

std::vector<float> random_values(std::size_t count, std::uint64_t seed) {
    const CounterRng random(seed);
    std::vector<float> values(count);
    for (std::size_t i = 0; i < count; ++i) {
        values[i] = static_cast<float>((2 * random.uniform(i) - 1) * std::numbers::sqrt3);
    }
    return values;
}

std::vector<std::int32_t> random_routes(int rows, int experts, int top_k, std::uint64_t seed) {
    const CounterRng random(seed);
    std::vector<std::int32_t> deck = counting(experts);

    std::vector<std::int32_t> routes;
    for (int row = 0; row < rows; ++row) {
        for (int i = 0; i < top_k; ++i) {
            std::swap(deck[i], deck[i + random.bits(routes.size()) % (experts - i)]);
            routes.push_back(deck[i]);
        }
        std::sort(routes.end() - top_k, routes.end());
    }
    return routes;
}

}  // namespace halfbyte
