#include "toolkit/bench/load.h"

#include <algorithm>

namespace halfbyte::bench {

Load::Load(const Workload& workload, double rate, std::uint64_t round, int times)
    : workload_(workload),
      rate_(rate),
      round_(round),
      conversations_(workload.conversations(rate, times)) {
    const int streams = workload.options().max_concurrency.value_or(conversations_);
    const std::vector<double> starts = rate == kUnpaced
                                           ? std::vector<double>(std::min(streams, conversations_))
                                           : workload.starts(rate, times);
    for (const double start : starts) {
        waiting_.insert({.due = start, .conversation = begun_++});
    }
}

std::optional<double> Load::next_due() const {
    if (waiting_.empty() || open_ == workload_.options().max_concurrency) {
        return std::nullopt;
    }
    return waiting_.begin()->due;
}

std::optional<int> Load::take(double now) {
    const std::optional<double> due = next_due();
    if (!due || *due > now) {
        return std::nullopt;
    }
    taken_.push_back(waiting_.extract(waiting_.begin()).value());
    timings_.push_back({.due = *due});
    ++open_;
    return static_cast<int>(taken_.size()) - 1;
}

Request Load::request(int id) const {
    return workload_.request(round_, taken_[id].conversation, taken_[id].turn);
}

void Load::finish(int id, double now) {
    timings_[id].end = now;
    --open_;

    const WorkloadOptions& options = workload_.options();
    const Turn& ended = taken_[id];
    if (ended.turn + 1 < workload_.turns()) {
        waiting_.insert({now + *options.think_time, ended.conversation, ended.turn + 1});
    } else if (begun_ < conversations_ && (!options.duration || now < *options.duration)) {
        waiting_.insert({.due = now, .conversation = begun_++});
    }
}

std::optional<int> Load::planned() const {
    if (rate_ == kUnpaced && workload_.options().duration) {
        return std::nullopt;
    }
    return conversations_ * workload_.turns();
}

Point Load::summarize(const Bound& bound) const {
    return bench::summarize(timings_, rate_, static_cast<double>(timings_.size()) / rate_, bound);
}

}  // namespace halfbyte::bench
