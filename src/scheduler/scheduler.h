#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/rounding.h"
#include "scheduler/depth_policy.h"
#include "scheduler/page_pool.h"
#include "scheduler/prefix_tree.h"
#include "scheduler/replica_choice.h"
#include "scheduler/sequence.h"
#include "scheduler/step_plan.h"
#include "scheduler/tenant.h"
#include "scheduler/time_shares.h"

namespace halfbyte {

struct SchedulerOptions {
    int page_size = 0;
    int pages = 0;
    int max_running = 0;
    int chunk_size = 0;  // prefill rows a step; decode rows come on top
    bool prefix_cache = true;
    Speculation speculation;
    int host_pages = 0;                // for what the prefix cache evicts
    bool patches_page_tables = false;  // plans leave out the pages that the executor has already
    CacheGroups groups;
};

struct SchedulerStats {
    int running = 0;
    int queued = 0;
    std::int64_t queued_tokens = 0;
    bool crowded = false;  // the last plan ran out of request slots or of pages
    int used_pages = 0;    // held by requests, or by steps in flight
    int cached_pages = 0;  // held by the prefix cache alone
    int window_pages = 0;  // of all groups, held by requests or by resume points
    int snapshots = 0;     // likewise
    int resume_points = 0;
    std::int64_t steps = 0;
    std::int64_t preemptions = 0;
    DraftCounts drafts;
};

/// Decides what each step computes. It has no clock, thread or I/O: the same calls always give
/// the same plans.
///
/// Tenants get equal shares of the request slots, the pages and each step's chunk, and a lone
/// tenant gets all. Its requests are served oldest first, but short prompts overtake long ones. A
/// request is admitted when there are pages for the tokens it has, and takes more as it grows.
///
/// A step is in flight from `plan` to `commit`. Several may be; they run and commit in order.
class Scheduler {
public:
    explicit Scheduler(const SchedulerOptions& options);

    /// The prompt must not be empty, and with the output must fit in the pool. Returns the id of
    /// the first choice; ids count up from 1. `cached_tokens` is what `peek` found of the prompt,
    /// and only says how short it is.
    RequestId submit(Request request, int cached_tokens = 0);

    /// The request's last update, or nothing if it has already finished.
    std::optional<Update> cancel(RequestId request);

    /// The next step. Nothing if no request is open, or if all wait for masks or for a step in
    /// flight. Each call ages those who wait, so call again now and then while there are any.
    std::optional<StepPlan> plan();

    /// The jobs that `submit` and `commit` have made since the last call. A request samples nothing
    /// until it is given its job's result.
    std::vector<MaskJob> take_mask_jobs() { return std::exchange(mask_jobs_, {}); }

    /// Returns the request's last update if the result is a failure.
    std::optional<Update> give_masks(MaskResult result);

    /// The masks that the oldest step in flight awaits, now that those before it have committed. A
    /// request that still lacks its masks loses this step.
    LateMasks late_masks();

    /// Takes the output of the oldest step in flight, and returns what is new to each request.
    std::vector<Update> commit(StepOutput output);

    /// Evicts every page that only the prefix cache holds, and says how many.
    int flush_cache();

    SchedulerStats stats() const;
    ReplicaOffer offer(const ScopedTokens& prompt) const;

    /// As `PrefixTree::peek`.
    CachedPrefix peek(const ScopedTokens& prompt, const CachedPrefix& before = {}) const {
        return tree_.peek(prompt, before, [this](PrefixId prefix) { return can_resume(prefix); });
    }

private:
    struct PlannedRows {
        RequestId request;
        int rows;
        int drafts;
        bool awaits_masks;
    };

    struct Step {
        std::vector<PlannedRows> entries;
        bool small = false;  // see TimeShares
        int draft_steps = 0;
        std::vector<PageTable> retired;  // given up by their requests, but read by this step
    };

    /// Prevents starvation. The tenants' oldest requests take turns. If the one whose turn it is
    /// waits too long, it is starved: it may preempt anyone, and is not preempted in its turn.
    struct Turn {
        std::string tenant;
        RequestId request{};
        int steps = 0;   // the turn's length
        int gained = 0;  // steps in which it got further than ever before, or lacked its masks
        int waited = 0;  // steps that it spent in the queue
    };

    /// The cached pages that a sequence skips.
    struct Skipped {
        int pages = 0;
        PrefixId prefix = PrefixId::none;
    };

    // admission.cpp
    void admit_waiting();
    bool admit_next(Tenant& tenant);
    bool may_overtake(const Tenant& tenant, const Waiting& waiting) const;
    bool admit(Waiting& waiting, bool overtakes);
    Skipped find_skipped(const PageTable& table, int cached, std::span<const PrefixId> saved) const;
    bool find_slot(const Waiting& waiting);
    bool wait_to_share(Waiting& waiting, int cached_pages);
    void foresee_sharers();
    void wake_sharers(Running& running, int tokens);

    // preemption.cpp
    void finish_preemptions();
    void grow_running();
    Running* victim_for_slot(int spared_slots);
    bool find_pages(const Waiting& waiting, const PageTable& cached, int pages);
    std::vector<Running*> victims_for_pages(int pages, std::int64_t spared_pages);
    void preempt(Running& running);
    void uncharge_tenant(Running& running);
    Sequence vacate(Running& running);
    void rotate_turn();
    void age_turn();
    bool is_starved(RequestId request) const;

    // plan_step.cpp
    void share_rows();
    StepPlan add_rows();
    void add_drafts(StepPlan& plan);
    bool grow(PageTable& table, int tokens);
    bool grow(Running& running, int tokens);

    // commit_step.cpp
    void learn_cost(const Step& step, const StepOutput& output);
    Update advance(Running& running, const PlannedRows& planned, OutputEntry output);
    void withdraw(const Running& running);
    void replan_discarded(Running& running);
    void publish_full_pages(Running& running);
    void commit_side_cache(Running& running, int start);

    int pages_for(int tokens) const { return divide_up(tokens, options_.page_size); }
    int available_pages() const { return pool_.free_pages() + pool_.idle_pages(); }
    void ask_for_masks(Sequence& sequence);
    bool caches(const Sequence& sequence) const {
        return options_.prefix_cache || sequence.request().choices > 1;
    }
    bool can_resume(PrefixId prefix) const {
        return options_.groups.empty() || points_.has(prefix);
    }

    Sequence* find(RequestId request);
    void enqueue(Waiting waiting);
    Sequence dequeue(Waiting& waiting);
    void remove(RequestId request);
    void retire(PageTable table);
    void flush_if_cache_is_off();

    SchedulerOptions options_;
    PagePool pool_;
    PrefixTree tree_;
    ResumePoints points_;
    SideCache::Settings side_settings_;
    DepthPolicy depth_policy_;
    TimeShares time_shares_;

    std::map<std::string, Tenant> tenants_;  // those with open requests

    // Ids rise with each submission, so both are in order of age.
    std::map<RequestId, Waiting> waiting_;
    std::map<RequestId, Running> running_;
    std::set<RequestId> preempting_;
    std::vector<int> free_slots_;
    std::deque<Step> in_flight_;
    std::vector<MaskJob> mask_jobs_;
    Turn turn_;

    bool short_of_pages_ = false;
    std::uint64_t clock_ = 0;  // logical; it orders the tenants by when they were last served
    std::int64_t queued_tokens_ = 0;
    std::uint64_t submitted_ = 0;
    std::int64_t steps_ = 0;
    std::int64_t preemptions_ = 0;
    DraftCounts drafts_;
};

}  // namespace halfbyte
