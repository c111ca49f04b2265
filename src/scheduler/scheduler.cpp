#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "scheduler/chunk_shares.h"

namespace halfbyte {
namespace {

SchedulerOptions checked(SchedulerOptions options) {
    ensure(
        std::min({options.page_size, options.pages, options.max_running, options.chunk_size}) > 0,
        "the scheduler's limits are positive");
    return options;
}

bool says_nothing(const Update& update) {
    return update.tokens.empty() && update.prompt_scores.empty() && !update.finish;
}

}  // namespace

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(checked(options)),
      pool_(options.pages),
      tree_(pool_, options.page_size, options.host_pages),
      depth_policy_(options.speculation.depth) {
    for (int request_slot = options.max_running - 1; request_slot >= 0; --request_slot) {
        free_request_slots_.push_back(request_slot);
    }
}

RequestId Scheduler::submit(Request request, int cached_tokens) {
    ensure(!request.prompt.empty() && request.max_new_tokens >= 0 && request.choices > 0,
           "a request is well formed");
    ensure(std::ssize(request.prompt) + request.max_new_tokens <=
               std::int64_t{options_.pages} * options_.page_size,
           "a request fits in the pool");

    const RequestId first{submitted_ + 1};
    if (!options_.prefix_cache) {
        request.cache_scope = std::to_string(submitted_);  // Its choices still share its pages.
    }
    const auto [entry, is_new] = tenants_.try_emplace(request.tenant);
    Tenant& tenant = entry->second;
    if (is_new) {
        tenant.last_admitted = tenant.last_read = ++clock_;
    }

    const auto shared = std::make_shared<const Request>(std::move(request));
    for (int choice = 0; choice < shared->choices; ++choice) {
        Sequence sequence(RequestId{++submitted_}, shared, choice, options_.speculation.method);
        const int unread = sequence.prompt_length() -
                           std::min<int>(cached_tokens, std::ssize(sequence.reusable().tokens));
        ask_for_masks(sequence);
        tenant.open.insert(tenant.open.end(), sequence.id());
        enqueue({std::move(sequence), &tenant, unread});
    }
    return first;
}

std::optional<Update> Scheduler::cancel(RequestId request) {
    const Sequence* sequence = find(request);
    if (sequence == nullptr) {
        return std::nullopt;
    }
    Update last = sequence->update(Finish::cancelled);
    remove(request);
    return last;
}

std::optional<StepPlan> Scheduler::plan() {
    short_of_pages_ = false;
    for (auto& [name, tenant] : tenants_) {
        tenant.was_preempted = false;
        tenant.pages_looked_up = 0;
    }
    pass_turn_on();
    settle_leaving();
    grow_running();
    admit_waiting();
    age_turn();

    deal_rows();
    const bool light = tenants_.size() > 1 && light_steps_.thin_out(running_);
    StepPlan plan = add_rows();
    if (plan.entries.empty()) {
        return std::nullopt;
    }
    if (options_.speculation.method != DraftMethod::none) {
        add_drafts(plan);
    }

    Step& step = in_flight_.emplace_back();
    step.light = light;
    for (PlanEntry& entry : plan.entries) {
        Running& running = running_.at(entry.request);
        ++running.steps_in_flight;
        entry.pages = running.pages.first(pages_for(entry.end() + entry.slack + entry.next_drafts));
        step.shares.push_back(
            {entry.request, entry.end() - entry.start, entry.drafts, entry.awaits_masks});
        step.draft_steps = std::max(step.draft_steps, entry.next_drafts);
    }
    plan.moves = tree_.take_moves();
    return plan;
}

std::optional<Update> Scheduler::give_masks(MaskResult result) {
    const RequestId request = result.request;
    Sequence* sequence = find(request);
    std::optional<Update> last =
        sequence != nullptr ? sequence->take(std::move(result)) : std::nullopt;
    if (last) {
        remove(request);
    }
    return last;
}

LateMasks Scheduler::late_masks() {
    ensure(!in_flight_.empty(), "a step is in flight");
    LateMasks all;
    for (const Share& share : in_flight_.front().shares) {
        std::vector<SharedMask>& masks = all.emplace_back();
        const auto found = running_.find(share.request);
        if (!share.awaits_masks || found == running_.end()) {
            continue;
        }
        Running& running = found->second;
        running.voided = running.voided || running.sequence.lacks_masks();
        if (!running.voided) {
            masks = running.sequence.late_masks(share.drafts);
        }
    }
    return all;
}

std::vector<Update> Scheduler::commit(StepOutput output) {
    ensure(!in_flight_.empty(), "a step is in flight");
    ensure(output.entries.size() == in_flight_.front().shares.size(), "an output matches its plan");
    learn_cost(in_flight_.front(), output);
    light_steps_.observe(in_flight_.front().light, output.seconds);
    const std::vector<Share> shares = std::move(in_flight_.front().shares);
    in_flight_.pop_front();
    ++steps_;

    std::vector<Update> updates;
    for (std::size_t index = 0; index < shares.size(); ++index) {
        const RequestId request = shares[index].request;
        const auto running = running_.find(request);
        if (running == running_.end()) {
            continue;  // It ended after this step was planned.
        }
        --running->second.steps_in_flight;
        if (running->second.voided) {
            rewind(running->second);
            continue;
        }
        Update update = advance(running->second, shares[index], std::move(output.entries[index]));
        if (update.finish) {
            remove(request);
        }
        if (!says_nothing(update)) {
            updates.push_back(std::move(update));
        }
    }
    drop_spent_prompts();
    return updates;
}

int Scheduler::flush_cache() {
    const int pages = pool_.idle_pages();
    tree_.flush();
    return pages;
}

SchedulerStats Scheduler::stats() const {
    return {.running = static_cast<int>(running_.size()),
            .queued = static_cast<int>(waiting_.size()),
            .queued_tokens = queued_tokens_,
            .crowded = free_request_slots_.empty() || (short_of_pages_ && !running_.empty()),
            .used_pages = pool_.used_pages(),
            .cached_pages = pool_.idle_pages(),
            .steps = steps_,
            .preemptions = preemptions_,
            .drafts = drafts_};
}

ReplicaOffer Scheduler::offer(const ScopedTokens& prompt) const {
    return {.prefix = tree_.peek(prompt),
            .open_requests = static_cast<int>(running_.size() + waiting_.size()),
            .held_pages = pool_.used_pages() + pool_.idle_pages()};
}

/// `rows` is 1 by now for each sequence that has the pages to go on.
void Scheduler::deal_rows() {
    std::vector<Running*> readers;
    for (auto& [request, running] : running_) {
        if (running.rows > 0 && running.sequence.lacking() > 1) {
            running.rows = 0;
            readers.push_back(&running);
        }
        running.rows = std::min(running.rows, running.sequence.ready());
    }
    deal_chunk(std::move(readers), options_.chunk_size, clock_);
}

StepPlan Scheduler::add_rows() {
    StepPlan plan;
    for (auto& [request, running] : running_) {
        if (const int rows = std::exchange(running.rows, 0); rows > 0) {
            plan.entries.emplace_back(running.sequence.plan(rows)).request_slot =
                running.request_slot;
        }
    }
    return plan;
}

/// Drafts come last and take only the pages that are left, so they preempt nobody.
void Scheduler::add_drafts(StepPlan& plan) {
    const Speculation& speculation = options_.speculation;
    const bool mtp = speculation.method == DraftMethod::mtp;
    const auto sampling =
        static_cast<int>(std::ranges::count_if(plan.entries, &PlanEntry::samples));
    const int most = std::min(speculation.depth, speculation.rows / std::max(sampling, 1));

    for (PlanEntry& entry : plan.entries) {
        Running& running = running_.at(entry.request);
        Sequence& sequence = running.sequence;
        const bool chooses = speculation.automatic && entry.samples;
        const int depth =
            chooses ? std::min(most, depth_policy_.choose(running.draft_record, sampling)) : most;

        // The MTP layer's drafts are paid for already, so all are verified.
        std::vector<TokenId> drafts = sequence.drafts_after(entry, mtp ? most : depth);
        const int end = entry.end() + entry.slack;
        while (!grow(running, end + static_cast<int>(drafts.size()))) {
            drafts.pop_back();
        }
        const auto count = static_cast<int>(drafts.size());
        int next_drafts = std::min(depth, sequence.room_for_next_drafts(entry, count));
        while (!grow(running, end + count + next_drafts)) {
            --next_drafts;
        }
        sequence.speculate(entry, drafts, next_drafts);
        if (chooses) {
            running.draft_record.add_step((mtp ? next_drafts : count) > 0);
        }

        // A page enters the prefix cache with its MTP entries.
        if (mtp) {
            const int page_size = options_.page_size;
            sequence.plan_mtp_entries(entry, entry.end() / page_size > entry.start / page_size);
        }
    }
}

int Scheduler::pages_for(int tokens) const {
    return (tokens + options_.page_size - 1) / options_.page_size;
}

/// Makes the table cover `tokens`, evicting cached pages if need be, or else changes nothing.
bool Scheduler::grow(PageTable& table, int tokens) {
    const int pages = pages_for(tokens);
    if (pages - table.size() > available_pages()) {
        return false;
    }
    while (table.size() < pages) {
        if (pool_.free_pages() == 0) {
            tree_.evict();
        }
        table.append(pool_.allocate());
    }
    return true;
}

bool Scheduler::grow(Running& running, int tokens) {
    const int before = running.pages.size();
    const bool grown = grow(running.pages, tokens);
    running.tenant->hold(running.pages, before);
    return grown;
}

void Scheduler::learn_cost(const Step& step, const StepOutput& output) {
    int drafts = 0;
    for (const Share& share : step.shares) {
        if (share.rows > 1 + share.drafts) {
            return;  // The time of a prompt's rows says nothing of what drafts cost.
        }
        drafts += share.drafts;
    }
    depth_policy_.observe_time({.sequences = static_cast<int>(step.shares.size()),
                                .drafts = drafts,
                                .draft_steps = step.draft_steps,
                                .verify_seconds = output.seconds - output.draft_seconds,
                                .draft_seconds = output.draft_seconds});
}

Update Scheduler::advance(Running& running, const Share& share, OutputEntry output) {
    if (!output.finite) {
        // Only rows with logits are checked, so the fault may lie in an earlier chunk's pages.
        tree_.withdraw(running.pages, running.published);
        Update failure = running.sequence.update(Finish::error);
        failure.error = "the model's logits are not finite: its weights may be damaged";
        return failure;
    }
    Sequence& sequence = running.sequence;
    const bool continues = sequence.generated() > 0;
    const int furthest = sequence.furthest();
    Update update = sequence.commit(share.rows, share.drafts, std::move(output));
    turn_.gained += share.request == turn_.request && sequence.furthest() > furthest ? 1 : 0;
    if (continues && !update.tokens.empty()) {
        const int accepted = static_cast<int>(update.tokens.size()) - 1;
        drafts_.add_step(share.drafts, accepted);
        depth_policy_.observe_drafts(running.draft_record, share.drafts, accepted);
    }
    if (!update.tokens.empty() && !update.finish) {
        ask_for_masks(sequence);
    }
    if (options_.prefix_cache || sequence.request().choices > 1) {
        publish_full_pages(running);
        wake_sharers(running, running.published * options_.page_size);
    }
    return update;
}

/// Once its void steps have run, their rows are planned again.
void Scheduler::rewind(Running& running) {
    if (running.steps_in_flight > 0) {
        return;
    }
    // They have overwritten the states that its request slot kept, so it goes on as after a cache
    // hit.
    const int computed = running.sequence.computed();
    const bool mtp = options_.speculation.method == DraftMethod::mtp;
    running.sequence.start(computed - (mtp ? computed % options_.page_size : 0));
    running.voided = false;
    running.passes = true;
}

void Scheduler::publish_full_pages(Running& running) {
    const int full_pages = running.sequence.computed() / options_.page_size;
    PageTable duplicates;
    for (; running.published < full_pages; ++running.published) {
        if (auto own = tree_.publish(running.pages, running.published, running.sequence.text())) {
            if (!running.leaving) {
                running.tenant->release(own->id());
                ++running.tenant->holders[running.pages[running.published]];
            }
            duplicates.append(std::move(*own));
        }
    }
    if (running.sequence.in_flight()) {
        retire(std::move(duplicates));
    }
}

void Scheduler::ask_for_masks(Sequence& sequence) {
    if (sequence.lacks_masks()) {
        mask_jobs_.push_back(sequence.mask_job(options_.speculation.depth));
    }
}

Sequence* Scheduler::find(RequestId request) {
    if (const auto running = running_.find(request); running != running_.end()) {
        return &running->second.sequence;
    }
    const auto waiting = waiting_.find(request);
    return waiting != waiting_.end() ? &waiting->second.sequence : nullptr;
}

void Scheduler::enqueue(Waiting waiting) {
    const RequestId request = waiting.sequence.id();
    queued_tokens_ += std::ssize(waiting.sequence.tokens());
    waiting.tenant->line_up(waiting);
    waiting_.emplace(request, std::move(waiting));
}

Sequence Scheduler::dequeue(Waiting& waiting) {
    queued_tokens_ -= std::ssize(waiting.sequence.tokens());
    waiting.tenant->step_out(waiting);
    return std::move(waiting_.extract(waiting.sequence.id()).mapped().sequence);
}

void Scheduler::remove(RequestId request) {
    const auto running = running_.find(request);
    const Sequence sequence =
        running != running_.end() ? vacate(running->second) : dequeue(waiting_.at(request));

    const auto tenant = tenants_.find(sequence.request().tenant);
    tenant->second.open.erase(request);
    if (tenant->second.open.empty()) {
        tenants_.erase(tenant);
    }
    drop_spent_prompts();
}

/// Holds the pages until every step now in flight has committed.
void Scheduler::retire(PageTable table) {
    in_flight_.back().retired.push_back(std::move(table));
}

/// Without the prefix cache, idle pages were kept only for choices that waited.
void Scheduler::drop_spent_prompts() {
    if (!options_.prefix_cache && waiting_.empty()) {
        tree_.flush();
    }
}

}  // namespace halfbyte
