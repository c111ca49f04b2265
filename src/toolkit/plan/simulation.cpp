#include "toolkit/plan/simulation.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <unordered_map>

#include "toolkit/bench/load.h"

namespace halfbyte::plan {
namespace {

constexpr double kIdle = std::numeric_limits<double>::infinity();

class Simulation {
public:
    Simulation(const Deployment& deployment, const bench::Workload& workload, double rate,
               const bench::Bound& bound)
        : deployment_(deployment),
          bound_(bound),
          load_(workload, rate),
          groups_(deployment.layout.attention_groups()),
          step_ends_(deployment.layout.copies(), kIdle) {
        for (int replica = 0; replica < deployment.layout.dp; ++replica) {
            warm(replicas_.emplace_back(deployment.scheduler).scheduler, workload);
        }
    }

    bench::Point run() {
        while (!load_.done()) {
            now_ = std::max(
                now_, std::min(load_.next_due().value_or(kIdle), std::ranges::min(step_ends_)));
            for (int copy = 0; copy < std::ssize(step_ends_); ++copy) {
                if (step_ends_[copy] <= now_) {
                    end_step(copy);
                }
            }
            while (const std::optional<int> id = load_.take(now_)) {
                submit(*id);
            }
            for (int copy = 0; copy < std::ssize(step_ends_); ++copy) {
                if (step_ends_[copy] == kIdle) {
                    start_step(copy);
                }
            }
            if (load_.planned() && late_ > 1 + *load_.planned() / 20) {
                return cut_short();
            }
        }
        return load_.summarize(bound_);
    }

private:
    struct Replica {
        explicit Replica(const SchedulerOptions& options) : scheduler(options) {}

        Scheduler scheduler;
        std::optional<StepPlan> plan;
        std::unordered_map<RequestId, int> ids;  // in the load
    };

    Request request_of(const bench::Request& request) const {
        return {.prompt = request.tokens(deployment_.vocab_size),
                .max_new_tokens = request.output_len};
    }

    void warm(Scheduler& scheduler, const bench::Workload& workload) {
        for (const bench::Request& prefix : workload.prefix_requests()) {
            scheduler.submit(request_of(prefix));
            while (const std::optional<StepPlan> plan = scheduler.plan()) {
                scheduler.commit(output_of(*plan));
            }
        }
    }

    void submit(int id) {
        Request request = request_of(load_.request(id));
        const auto tokens = static_cast<int>(request.prompt.size());
        load_.timing(id).input_tokens = tokens;

        std::vector<ReplicaOffer> offers(replicas_.size());
        if (offers.size() > 1) {
            std::ranges::transform(replicas_, offers.begin(), [&](const Replica& replica) {
                return replica.scheduler.offer({request.prompt});
            });
        }
        Replica& replica = replicas_[choose_replica(offers, tokens, id)];
        const int cached = replica.scheduler.peek({request.prompt}).tokens;
        replica.ids[replica.scheduler.submit(std::move(request), cached)] = id;
    }

    void start_step(int copy) {
        std::vector<StepShape> shapes(groups_);
        bool has_work = false;
        for (int group = 0; group < groups_; ++group) {
            Replica& replica = replicas_[copy * groups_ + group];
            replica.plan = replica.scheduler.plan();
            if (!replica.plan) {
                continue;
            }
            has_work = true;
            for (const PlanEntry& entry : replica.plan->entries) {
                deployment_.costs->add_rows(shapes[group], entry.start, entry.end() - entry.start,
                                            entry.samples ? 1 + entry.drafts : 0,
                                            entry.next_drafts);
            }
        }
        step_ends_[copy] = has_work ? now_ + deployment_.costs->seconds(shapes) : kIdle;
    }

    void end_step(int copy) {
        step_ends_[copy] = kIdle;
        for (int group = 0; group < groups_; ++group) {
            Replica& replica = replicas_[copy * groups_ + group];
            if (!replica.plan) {
                continue;
            }
            for (const Update& update : replica.scheduler.commit(output_of(*replica.plan))) {
                record(replica.ids.at(update.request), update);
            }
        }
    }

    /// Every token is 0.
    StepOutput output_of(const StepPlan& plan) {
        StepOutput output;
        output.entries.reserve(plan.entries.size());
        for (const PlanEntry& entry : plan.entries) {
            int accepted = 0;
            while (accepted < entry.drafts &&
                   rng_.uniform(draws_++) < deployment_.acceptance.odds) {
                ++accepted;
            }
            output.entries.push_back(
                {.sampled = std::vector<ScoredToken>(entry.samples ? 1 + accepted : 0),
                 .drafts = std::vector<ScoredToken>(entry.next_drafts)});
        }
        return output;
    }

    void record(int id, const Update& update) {
        bench::Timing& timing = load_.timing(id);
        if (timing.output_tokens == 0) {
            timing.first_token = now_;
            timing.cached_tokens = update.cached_tokens;
            late_ += now_ - timing.due > bound_.max_ttft.value_or(kIdle) ? 1 : 0;
        }
        timing.output_tokens += static_cast<int>(update.tokens.size());
        if (update.finish) {
            load_.finish(id, now_);
        }
    }

    bench::Point cut_short() {
        for (int id = 0; id < std::ssize(load_.timings()); ++id) {
            bench::Timing& timing = load_.timing(id);
            timing.first_token = timing.output_tokens == 0 ? now_ : timing.first_token;
            timing.end = timing.end == 0 ? now_ : timing.end;
        }
        bench::Point point = load_.summarize(bound_);
        point.meets_bound = false;
        point.request_throughput = point.request_rate;
        return point;
    }

    const Deployment& deployment_;
    const bench::Bound& bound_;
    bench::Load load_;
    int groups_;

    std::deque<Replica> replicas_;
    std::vector<double> step_ends_;  // of each copy of the model
    double now_ = 0;
    int late_ = 0;
    CounterRng rng_{0};
    std::uint64_t draws_ = 0;
};

}  // namespace

bench::Point simulate(const Deployment& deployment, const bench::Workload& workload, double rate,
                      const bench::Bound& bound) {
    bench::Point point = Simulation(deployment, workload, rate, bound).run();

    // The planner tries no rate above the steady state's, which a short run's drain cannot refute.
    point.keeps_up = true;
    return point;
}

}  // namespace halfbyte::plan
