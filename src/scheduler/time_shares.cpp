#include "scheduler/time_shares.h"

#include <algorithm>

namespace halfbyte {
namespace {

/// Small steps may add this much to the time of the full ones.
constexpr double kSpareShare = 0.125;

// The most of a step's rows that one small tenant may have, and all together: 1/16 and 1/8.
constexpr int kOneTenantsParts = 16;
constexpr int kAllTenantsParts = 8;

/// Other threads can hold up a few steps in a row, which must not end small steps for long. So what
/// is learned of their time falls at once, but rises only by this factor a step.
constexpr double kMostGrowth = 2;

/// While none is run, they are taken to get quicker, so that one is tried again now and then.
constexpr double kUntriedFade = 0.99;

}  // namespace

bool TimeShares::make_small_step(std::map<RequestId, Running>& running) {
    if (spare_seconds_ <= expected_seconds_) {
        return false;
    }
    std::map<const Tenant*, int> rows;
    int all_rows = 0;
    for (const auto& [request, each] : running) {
        rows[each.tenant] += each.rows;
        all_rows += each.rows;
    }

    const auto is_small = [&](const Tenant* tenant) {
        return rows.at(tenant) <= all_rows / kOneTenantsParts;
    };
    int small_rows = 0;
    for (const auto& [tenant, own] : rows) {
        small_rows += is_small(tenant) ? own : 0;
    }
    if (small_rows == 0 || small_rows > all_rows / kAllTenantsParts) {
        return false;
    }

    for (auto& [request, each] : running) {
        each.rows = is_small(each.tenant) ? each.rows : 0;
    }
    spare_seconds_ -= expected_seconds_;
    return true;
}

void TimeShares::observe(bool small, double seconds) {
    if (small) {
        const double most = learned_seconds_ > 0 ? kMostGrowth * learned_seconds_ : spare_seconds_;
        learned_seconds_ = std::min(seconds, most);
        spare_seconds_ -= std::max(seconds - expected_seconds_, 0.0);
        expected_seconds_ = learned_seconds_;
    } else {
        spare_seconds_ = kSpareShare * seconds;
        expected_seconds_ *= kUntriedFade;
    }
}

}  // namespace halfbyte
