#include "scheduler/speculation.h"

#include <algorithm>
#include <numeric>

namespace halfbyte {
namespace {

double share(std::int64_t part, std::int64_t whole) {
    return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

void add_times(DraftCounts& counts, const DraftCounts& other, int times) {
    counts.steps += times * other.steps;
    for (int i = 0; i < kMaxDrafts; ++i) {
        counts.drafted[i] += times * other.drafted[i];
        counts.accepted[i] += times * other.accepted[i];
    }
}

}  // namespace

void DraftCounts::add_step(int drafts, int accepted_drafts) {
    ++steps;
    for (int i = 0; i < drafts; ++i) {
        ++drafted[i];
        accepted[i] += i < accepted_drafts ? 1 : 0;
    }
}

DraftCounts& DraftCounts::operator+=(const DraftCounts& other) {
    add_times(*this, other, 1);
    return *this;
}

DraftCounts DraftCounts::operator-(const DraftCounts& earlier) const {
    DraftCounts since = *this;
    add_times(since, earlier, -1);
    return since;
}

std::int64_t DraftCounts::total_drafted() const {
    return std::reduce(drafted.begin(), drafted.end());
}

std::int64_t DraftCounts::total_accepted() const {
    return std::reduce(accepted.begin(), accepted.end());
}

double DraftCounts::accept_length() const {
    return 1 + share(total_accepted(), steps);
}

double DraftCounts::accept_rate() const {
    return share(total_accepted(), total_drafted());
}

double DraftCounts::accept_rate(int index) const {
    return share(accepted[index], drafted[index]);
}

int DraftCounts::deepest() const {
    return static_cast<int>(std::ranges::find(drafted, 0) - drafted.begin());
}

}  // namespace halfbyte
