#pragma once

// What `cost` and `report` share: they read the same files and take the same prices.

#include <string>
#include <vector>

#include "cli/flags/flags.h"
#include "toolkit/report/pricing.h"

namespace halfbyte {

Flag paths_flag(std::string names, std::vector<std::string>& paths, std::string help);

/// Values in the order given, between commas or by repeating the flag.
template <class Value, class Parse>
Flag per_system_flag(const std::string& names, const std::string& value_name,
                     std::vector<Value>& values, Parse parse, const std::string& help) {
    const auto set = [&values, parse](const std::string& text) {
        for (const std::string& piece : split_list(text)) {
            values.push_back(parse(piece));
        }
    };
    return {.names = names, .value_name = value_name, .help = help, .set = set, .repeats = true};
}

template <class Number>
Flag per_system_flag(const std::string& names, std::vector<Number>& values,
                     std::type_identity_t<Range<Number>> range, const std::string& help) {
    return per_system_flag(
        names, "N,...", values, [range](const std::string& text) { return range.parse(text); },
        help);
}

void add_price_flags(Flags& flags, report::PriceOptions& prices);

}  // namespace halfbyte
