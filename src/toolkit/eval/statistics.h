#pragma once

// Intervals for a mean over questions. A question gives one value, however often it was asked.
//
// They are score intervals: a mean is ruled out if the observed one lies more than 1.96 standard
// errors from it, with the variance of the likeliest distribution that has that mean. For answers
// that are right or wrong this is Wilson's interval, and for their paired differences Tango's.
// Unlike the bootstrap, it allows for outcomes that a small sample happens not to show.

#include <cstdint>
#include <optional>
#include <vector>

#include "toolkit/eval/estimate.h"

namespace halfbyte::eval {

/// The questions' values, for each of some domains that count equally. None is empty.
using Domains = std::vector<std::vector<double>>;

/// For values from 0 to 1.
Estimate estimate_score(const Domains& scores);

/// For values from -1 to 1.
Estimate estimate_difference(const Domains& differences);

/// How many questions like these would, four times in five, put the whole interval on one side of
/// -margin. Nothing if ten million would not.
std::optional<std::int64_t> questions_needed(const Domains& differences, double margin);

/// The same, if the models disagree as often as this but neither is better.
std::optional<std::int64_t> questions_needed_if_equal(const Domains& differences, double margin);

/// The chance that k trials, drawn from these, all succeed.
double pass_hat(int k, int successes, int trials);

}  // namespace halfbyte::eval
