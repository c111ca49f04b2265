#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/json.h"
#include "toolkit/common/gpu_prices.h"
#include "toolkit/plan/planner.h"

namespace halfbyte::plan {

/// What the forecasts are of.
struct Subject {
    std::string model;
    std::string workload;
    std::string serve_command;  // less the layout and the drafts
    std::optional<Rental> rental;
    std::string price_source;
};

std::string describe_forecasts(std::span<const Forecast> forecasts, const Subject& subject,
                               const Question& question);

Json forecasts_as_json(std::span<const Forecast> forecasts, const Subject& subject,
                       const Question& question);

}  // namespace halfbyte::plan
