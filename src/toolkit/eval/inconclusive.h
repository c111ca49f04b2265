#pragma once

// Reasons why a comparison could not have found the candidate worse, as sentences for the user.

#include <span>
#include <string>

#include "toolkit/eval/compare.h"
#include "toolkit/eval/statistics.h"

namespace halfbyte::eval {

/// Empty unless so many of the baseline's answers were cut or failed that little is left to
/// compare, or its `scores` are too near to what guessing gets.
std::string doubt_of_baseline(const ComparedRow& row, std::span<const TaskScores> baseline,
                              const Domains& scores, double margin);

/// Why a row that was not found worse is inconclusive, for a stored comparison, which keeps only
/// totals: of the two sides, their counts of answers. Where those leave it open, it assumes the
/// worst.
std::string doubt_from_totals(const ComparedRow& row, std::span<const TaskScores> baseline,
                              std::span<const TaskScores> candidate, double margin);

}  // namespace halfbyte::eval
