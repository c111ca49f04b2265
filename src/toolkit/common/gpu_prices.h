#pragma once

// The price of tokens. Output tokens carry the whole cost, that of their prompts too.

#include <optional>
#include <span>
#include <string_view>

namespace halfbyte {

struct Price {
    std::string_view hardware;  // "mi355x"
    double usd_per_gpu_hour = 0;
    std::string_view source;
    std::string_view date;
};

std::span<const Price> built_in_prices();

/// In any letter case.
std::optional<Price> built_in_price(std::string_view hardware);

struct Rental {
    int gpus = 1;
    double usd_per_gpu_hour = 0;
    double utilization = 1;  // the share of the paid time in which there is work

    /// The cost of one of what all the GPUs together make `per_second` of.
    double usd_each(double per_second) const;

    double usd_per_million(double tokens_per_second) const;

    /// The price of a GPU-hour at which a million tokens would cost `usd_per_million`.
    double break_even_price(double tokens_per_second, double usd_per_million) const;
};

}  // namespace halfbyte
