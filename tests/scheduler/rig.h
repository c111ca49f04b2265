#pragma once

#include <map>
#include <numeric>
#include <vector>

#include "scheduler/fake_model.h"

namespace halfbyte {

using Rows = std::vector<int>;

/// A scheduler and its model, with one step in flight at a time.
struct Rig {
    explicit Rig(const SchedulerOptions& options) : scheduler(options), model(options) {}

    RequestId submit(std::vector<TokenId> prompt, int max_new_tokens = 1) {
        return scheduler.submit({.prompt = std::move(prompt), .max_new_tokens = max_new_tokens});
    }

    void commit(const StepPlan& plan) {
        for (const Update& update : scheduler.commit(model.run(plan))) {
            answers[update.request].add(update);
            cached_tokens[update.request] = update.cached_tokens;
        }
    }

    /// Runs one step, and returns how many rows each of its entries had.
    Rows step() {
        Rows rows;
        if (const std::optional<StepPlan> plan = scheduler.plan()) {
            for (const PlanEntry& entry : plan->entries) {
                rows.push_back(static_cast<int>(entry.tokens.size()));
            }
            commit(*plan);
        }
        return rows;
    }

    /// Runs all requests to their ends, and returns how many rows that took.
    int finish() {
        int all = 0;
        for (Rows rows = step(); !rows.empty(); rows = step()) {
            all += std::reduce(rows.begin(), rows.end());
        }
        return all;
    }

    /// Runs a prompt to its end, and returns how many of its tokens came from the cache.
    int hit(std::vector<TokenId> prompt) {
        const RequestId request = submit(std::move(prompt));
        finish();
        return cached_tokens.at(request);
    }

    Scheduler scheduler;
    FakeModel model;
    std::map<RequestId, Answer> answers;
    std::map<RequestId, int> cached_tokens;
};

}  // namespace halfbyte
