#pragma once

// What `cost` prints and writes. These pass over the systems that have no price.

#include <filesystem>
#include <string>
#include <vector>

#include "toolkit/common/text_table.h"
#include "toolkit/report/system.h"

namespace halfbyte::report {

TextTable cost_table(const std::vector<System>& systems);

/// Sentences: what each figure rests on, and how each later system compares with the first.
std::vector<std::string> cost_notes(const std::vector<System>& systems);

std::vector<std::string> cost_warnings(const std::vector<System>& systems);

void write_costs(const std::filesystem::path& path, const std::vector<System>& systems);

/// "8 x mi355x"
std::string describe_hardware(const System& system);

}  // namespace halfbyte::report
