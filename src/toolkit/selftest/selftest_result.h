#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace halfbyte {

/// A figure that does not apply, or that a failure came before, is absent.
struct CaseResult {
    std::string name;
    std::optional<std::string> op;  // of a timed case, as is the shape
    int rows = 0;
    Json shape = Json::object();

    std::optional<double> error;
    std::optional<double> tolerance;
    std::optional<std::string> failure;

    std::optional<double> seconds;  // of one call; never of an emulated chip
    std::optional<double> roofline_seconds;
    std::optional<std::size_t> moved_bytes;  // only of an emulated chip
    std::optional<double> least_bytes;
};

struct Ceiling {
    std::string name;
    std::optional<double> value;  // never of an emulated chip
    std::string unit;
};

struct SelftestResult {
    std::string device;
    bool emulated = false;
    bool complete = false;  // nothing is left to run
    std::vector<Ceiling> ceilings;
    std::vector<CaseResult> cases;
};

/// In the format halfbyte-selftest.
Json to_json(const SelftestResult& result);

// Whole lines for a terminal.
std::string format_case_heading(bool emulated);
std::string format_case(const CaseResult& result);
std::string format_ceiling(const Ceiling& ceiling);

}  // namespace halfbyte
