#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Collects the results of `eval` into one section of a report.
class AccuracyResults {
public:
    void add(const Json& json, const std::string& name);

    /// It has no blocks if nothing was added.
    Section section() const;

private:
    void add_scores(const Json& json, const std::string& name);
    void add_comparison(const Json& json);
    void add_divergence(const Json& json);

    Table scores_ = {{{"Result", "Model", "Task", "Metric", "Questions", "Truncated", "Failed",
                       "Accuracy (95% interval)"}}};
    Table differences_ = {{{"Models", "Task", "Metric", "Questions", "Baseline", "Candidate",
                            "Difference (95% interval)", "Margin", "Verdict"}}};
    Table divergences_ = {{{"Candidate", "Baseline", "Tokens", "Mean KL, nats", "Top-1 agreement",
                            "Perplexity ratio"}}};

    Intervals score_chart_ = {"Accuracy", "share of right answers"};
    std::vector<Intervals> difference_charts_;
    std::vector<std::string> warnings_;
};

}  // namespace halfbyte::report
