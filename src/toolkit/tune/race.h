#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "toolkit/tune/trial.h"

namespace halfbyte {

/// How a shape is to run at one bucket.
struct Verdict {
    int variant = 0;
    double default_seconds = 0;
    double seconds = 0;
    std::vector<std::string> rejected;  // each with its reason
};

/// Finds the fastest variant that gives the default's bits. The default stays unless that one then
/// beats it clearly in a fresh race. Nothing, if `should_stop` comes true on the way.
std::optional<Verdict> race(Trial& trial, int bucket, const std::function<bool()>& should_stop);

}  // namespace halfbyte
