#pragma once

#include <map>
#include <string>
#include <vector>

#include "toolkit/bench/answer_stream.h"
#include "toolkit/bench/point.h"
#include "toolkit/bench/workload.h"

namespace halfbyte::bench {

/// Tells whether a run measured the server, and not the client, under the workload that was meant.
struct RunChecks {
    void add(const Request& request, const Answer& answer);
    void warn(const WorkloadOptions& workload, Point& point) const;

    double asked_input = 0;
    double asked_output = 0;
    int without_usage = 0;
    std::map<std::string, std::string> details;  // of the first failure of each cause
    std::vector<double> lags_ms;
    double cpu_seconds = 0;
};

}  // namespace halfbyte::bench
