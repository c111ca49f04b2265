#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "toolkit/common/text_table.h"
#include "toolkit/report/system.h"

namespace halfbyte::report {

/// Each list is empty, has one value for all the systems, or has one for each.
struct PriceOptions {
    std::vector<std::string> hardware;
    std::vector<int> gpus;
    std::vector<double> usd_per_gpu_hour;
    std::vector<double> utilization;
    bool anyway = false;  // for all: price even a speed that is in doubt
};

/// A price that is given beats one in the file, which beats a built-in one. A system whose price or
/// count of GPUs is not known, or whose speed is in doubt, is an error if `all` is set, and is
/// otherwise left without.
void price_systems(std::vector<System>& systems, const PriceOptions& options, bool all);

// The rest pass over the systems that have no price.

TextTable cost_table(const std::vector<System>& systems);

/// Sentences: what each figure rests on, and how each later system compares with the first.
std::vector<std::string> cost_notes(const std::vector<System>& systems);

std::vector<std::string> cost_warnings(const std::vector<System>& systems);

void write_costs(const std::filesystem::path& path, const std::vector<System>& systems);

/// "8 x mi355x"
std::string describe_hardware(const System& system);

}  // namespace halfbyte::report
