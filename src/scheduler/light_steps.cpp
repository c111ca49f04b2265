#include "scheduler/light_steps.h"

#include <algorithm>

namespace halfbyte {
namespace {

/// Light steps may add this much to the time of the full ones.
constexpr double kSpareShare = 0.125;

// A light tenant has at most one part in so many of a step's rows, and so have all of them.
constexpr int kOneTenantsParts = 16;
constexpr int kAllTenantsParts = 8;

/// Other threads can hold up a few steps in a row, which must not end light steps for long. So what
/// is learned of their time falls at once, but rises only by this factor a step.
constexpr double kMostGrowth = 2;

/// While none is run, they are taken to get quicker, so that one is tried again now and then.
constexpr double kUntriedFade = 0.99;

}  // namespace

bool LightSteps::thin_out(std::map<RequestId, Running>& running) {
    if (spare_seconds_ <= light_seconds_) {
        return false;
    }
    std::map<const Tenant*, int> rows;
    int all_rows = 0;
    for (const auto& [request, each] : running) {
        rows[each.tenant] += each.rows;
        all_rows += each.rows;
    }

    const auto is_light = [&](const Tenant* tenant) {
        return rows.at(tenant) <= all_rows / kOneTenantsParts;
    };
    int light_rows = 0;
    for (const auto& [tenant, own] : rows) {
        light_rows += is_light(tenant) ? own : 0;
    }
    if (light_rows == 0 || light_rows > all_rows / kAllTenantsParts) {
        return false;
    }

    for (auto& [request, each] : running) {
        each.rows = is_light(each.tenant) ? each.rows : 0;
    }
    spare_seconds_ -= light_seconds_;
    return true;
}

void LightSteps::observe(bool light, double seconds) {
    if (light) {
        const double most = learned_seconds_ > 0 ? kMostGrowth * learned_seconds_ : spare_seconds_;
        learned_seconds_ = std::min(seconds, most);
        spare_seconds_ -= std::max(seconds - light_seconds_, 0.0);
        light_seconds_ = learned_seconds_;
    } else {
        spare_seconds_ = kSpareShare * seconds;
        light_seconds_ *= kUntriedFade;
    }
}

}  // namespace halfbyte
