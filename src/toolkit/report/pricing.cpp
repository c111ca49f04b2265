#include "toolkit/report/pricing.h"

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace halfbyte::report {
namespace {

template <class Value>
std::optional<Value> given_for(const std::vector<Value>& values, std::size_t index,
                               std::size_t systems, std::string_view flag) {
    if (values.size() > 1 && values.size() != systems) {
        fail("{} has {} values, but there {} {}; give one for all, or one for each", flag,
             values.size(), systems == 1 ? "is" : "are",
             systems == 1 ? "one system" : fmt::format("{} systems", systems));
    }
    return values.empty() ? std::nullopt : std::optional(values[values.size() > 1 ? index : 0]);
}

/// One system's speed must never be joined to another's price.
void name_hardware(System& system, const std::optional<std::string>& hardware,
                   std::optional<int> gpus) {
    if (hardware && !system.hardware.empty() &&
        ascii_lower_case(*hardware) != ascii_lower_case(system.hardware)) {
        fail("{}: ran on {}, not on {}; give another price with --price-per-gpu-hour", system.name,
             system.hardware, *hardware);
    }
    if (gpus && system.gpus && gpus != system.gpus) {
        fail("{}: ran on {} GPUs, not on {}", system.name, *system.gpus, *gpus);
    }
    system.hardware = hardware.value_or(system.hardware);
    system.gpus = gpus ? gpus : system.gpus;
}

/// Empty if it can be priced.
std::string what_is_missing(const System& system) {
    if (!(system.output_throughput > 0)) {
        return "has nothing to price: " + system.basis;
    }
    if (!system.pricing) {
        std::string names;
        for (const Price& price : built_in_prices()) {
            names += fmt::format("{}{}", names.empty() ? "" : ", ", price.hardware);
        }
        return "has no price; give --price-per-gpu-hour, or as --hardware one of " + names;
    }
    if (system.gpus.value_or(0) <= 0) {
        return "has no count of GPUs; give --gpus";
    }
    if (!system.doubt.empty() && !system.price_anyway) {
        return fmt::format("is not priced, as {}; or add --price-anyway", system.doubt);
    }
    return "";
}

}  // namespace

void price_systems(std::vector<System>& systems, const PriceOptions& options, bool all) {
    for (std::size_t i = 0; i < systems.size(); ++i) {
        System& system = systems[i];
        const auto given = [&](const auto& values, std::string_view flag) {
            return given_for(values, i, systems.size(), flag);
        };
        name_hardware(system, given(options.hardware, "--hardware"), given(options.gpus, "--gpus"));
        system.price_anyway = system.price_anyway || options.anyway;

        const double utilization =
            given(options.utilization, "--utilization")
                .value_or(system.pricing ? system.pricing->rental.utilization : 1);
        const std::optional<Price> listed = built_in_price(system.hardware);
        if (const auto usd = given(options.usd_per_gpu_hour, "--price-per-gpu-hour")) {
            system.pricing = Pricing{{.usd_per_gpu_hour = *usd}, "given"};
        } else if (!system.pricing && listed) {
            system.pricing = Pricing{{.usd_per_gpu_hour = listed->usd_per_gpu_hour},
                                     std::string(listed->source),
                                     std::string(listed->date)};
        }

        if (const std::string missing = what_is_missing(system); missing.empty()) {
            system.pricing->rental.gpus = *system.gpus;
            system.pricing->rental.utilization = utilization;
        } else if (all) {
            fail("{}: {}", system.name, missing);
        } else {
            if (system.pricing) {
                log_warning("{}: {}", system.name, missing);
            }
            system.pricing.reset();
        }
    }
}

}  // namespace halfbyte::report
