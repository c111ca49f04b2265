#pragma once

// Made-up inputs for ops.

#include <cstdint>
#include <vector>

namespace halfbyte {

/// `count` numbers in order.
std::vector<std::int32_t> counting(int count, int first = 0);

/// With a mean of 0 and a variance of 1, like the output of a norm.
std::vector<float> random_values(std::size_t count, std::uint64_t seed);

/// For each row, `top_k` different experts in rising order, all equally likely.
std::vector<std::int32_t> random_routes(int rows, int experts, int top_k, std::uint64_t seed);

}  // namespace halfbyte
