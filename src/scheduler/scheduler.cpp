#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace halfbyte {

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options),
      pool_(options.pages),
      tree_(pool_, options.page_size, options.host_pages),
      points_(options.groups),
      side_settings_{.groups = options.groups,
                     .page_size = options.page_size,
                     .replayed = options.speculation.method == DraftMethod::mtp ? 1 : 0,
                     .patches = options.patches_page_tables},
      depth_policy_(options.speculation.depth) {
    ensure(
        std::min({options.page_size, options.pages, options.max_running, options.chunk_size}) > 0,
        "the scheduler's limits are positive");
    for (int slot = options.max_running - 1; slot >= 0; --slot) {
        free_slots_.push_back(slot);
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
        tenant.last_admitted = tenant.last_prefilled = ++clock_;
    }

    const auto shared = std::make_shared<const Request>(std::move(request));
    for (int choice = 0; choice < shared->choices; ++choice) {
        Sequence sequence(RequestId{++submitted_}, shared, choice, options_.speculation.method);
        const int uncached = sequence.prompt_length() -
                             std::min<int>(cached_tokens, std::ssize(sequence.reusable().tokens));
        ask_for_masks(sequence);
        tenant.open.insert(tenant.open.end(), sequence.id());
        enqueue({std::move(sequence), &tenant, uncached});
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
    for (const PlannedRows& planned : in_flight_.front().entries) {
        std::vector<SharedMask>& masks = all.emplace_back();
        const auto found = running_.find(planned.request);
        if (!planned.awaits_masks || found == running_.end()) {
            continue;
        }
        Running& running = found->second;
        if (running.side) {
            running.side->note_masks();
        }
        running.discarding = running.discarding || running.sequence.lacks_masks();
        if (!running.discarding) {
            masks = running.sequence.late_masks(planned.drafts);
        }
    }
    return all;
}

int Scheduler::flush_cache() {
    const int pages = pool_.idle_pages();
    tree_.flush();
    points_.clear();
    return pages;
}

SchedulerStats Scheduler::stats() const {
    const auto windows = static_cast<int>(options_.groups.windows.size());
    int window_pages = 0;
    for (int group = 0; group < windows; ++group) {
        window_pages += points_.used_pages(group);
    }
    return {.running = static_cast<int>(running_.size()),
            .queued = static_cast<int>(waiting_.size()),
            .queued_tokens = queued_tokens_,
            .crowded = free_slots_.empty() || (short_of_pages_ && !running_.empty()),
            .used_pages = pool_.used_pages(),
            .cached_pages = pool_.idle_pages(),
            .window_pages = window_pages,
            .snapshots = options_.groups.has_states ? points_.used_pages(windows) : 0,
            .resume_points = points_.size(),
            .steps = steps_,
            .preemptions = preemptions_,
            .drafts = drafts_};
}

ReplicaOffer Scheduler::offer(const ScopedTokens& prompt) const {
    return {.prefix = peek(prompt),
            .open_requests = static_cast<int>(running_.size() + waiting_.size()),
            .held_pages = pool_.used_pages() + pool_.idle_pages()};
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
    waiting.tenant->enqueue(waiting);
    waiting_.emplace(request, std::move(waiting));
}

Sequence Scheduler::dequeue(Waiting& waiting) {
    queued_tokens_ -= std::ssize(waiting.sequence.tokens());
    waiting.tenant->dequeue(waiting);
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
    flush_if_cache_is_off();
}

/// Holds the pages until every step now in flight has committed.
void Scheduler::retire(PageTable table) {
    in_flight_.back().retired.push_back(std::move(table));
}

/// Without the prefix cache, idle pages were kept only for choices that waited.
void Scheduler::flush_if_cache_is_off() {
    if (!options_.prefix_cache && waiting_.empty()) {
        tree_.flush();
        points_.clear();
    }
}

}  // namespace halfbyte
