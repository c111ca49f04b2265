// Applies a step's output to its requests and to the prefix cache.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

std::vector<Update> Scheduler::commit(StepOutput output) {
    ensure(!in_flight_.empty(), "a step is in flight");
    ensure(output.entries.size() == in_flight_.front().entries.size(),
           "an output matches its plan");
    learn_cost(in_flight_.front(), output);
    time_shares_.observe(in_flight_.front().small, output.seconds);
    const std::vector<PlannedRows> entries = std::move(in_flight_.front().entries);
    in_flight_.pop_front();
    ++steps_;

    std::vector<Update> updates;
    for (std::size_t index = 0; index < entries.size(); ++index) {
        const RequestId request = entries[index].request;
        const auto running = running_.find(request);
        if (running == running_.end()) {
            continue;  // It ended after this step was planned.
        }
        --running->second.steps_in_flight;
        if (running->second.discarding) {
            commit_side_cache(running->second, running->second.sequence.computed());
            replan_discarded(running->second);
            continue;
        }
        Update update = advance(running->second, entries[index], std::move(output.entries[index]));
        if (update.finish) {
            remove(request);
        }
        if (!update.tokens.empty() || !update.prompt_scores.empty() || update.finish) {
            updates.push_back(std::move(update));
        }
    }
    flush_if_cache_is_off();
    return updates;
}

void Scheduler::learn_cost(const Step& step, const StepOutput& output) {
    int drafts = 0;
    for (const PlannedRows& planned : step.entries) {
        if (planned.rows > 1 + planned.drafts) {
            return;  // The time of a prompt's rows says nothing of what drafts cost.
        }
        drafts += planned.drafts;
    }
    depth_policy_.observe_time({.sequences = static_cast<int>(step.entries.size()),
                                .drafts = drafts,
                                .draft_steps = step.draft_steps,
                                .verify_seconds = output.seconds - output.draft_seconds,
                                .draft_seconds = output.draft_seconds});
}

Update Scheduler::advance(Running& running, const PlannedRows& planned, OutputEntry output) {
    if (!output.finite) {
        withdraw(running);
        Update failure = running.sequence.update(Finish::error);
        failure.error = "the model's logits are not finite: its weights may be damaged";
        return failure;
    }
    Sequence& sequence = running.sequence;
    const bool continues = sequence.generated() > 0;
    const int start = sequence.computed();
    const int furthest = sequence.furthest();
    Update update = sequence.commit(planned.rows, planned.drafts, std::move(output));
    turn_.gained += planned.request == turn_.request && sequence.furthest() > furthest ? 1 : 0;
    if (continues && !update.tokens.empty()) {
        const int accepted = static_cast<int>(update.tokens.size()) - 1;
        drafts_.add_step(planned.drafts, accepted);
        depth_policy_.observe_drafts(running.draft_record, planned.drafts, accepted);
    }
    if (!update.tokens.empty() && !update.finish) {
        ask_for_masks(sequence);
    }
    if (caches(sequence)) {
        publish_full_pages(running);
        wake_sharers(running,
                     std::min(running.published * options_.page_size, sequence.computed()));
    }
    commit_side_cache(running, start);
    return update;
}

/// Only rows with logits are checked, so the fault may lie in an earlier chunk's pages, or in any
/// resume point on the way.
void Scheduler::withdraw(const Running& running) {
    for (int index = 0; index < running.published; ++index) {
        const PrefixId prefix = tree_.id_of(running.pages[index]);
        points_.erase(prefix);
        points_.erase_copy(prefix);
    }
    tree_.withdraw(running.pages, running.published);
}

/// Once its discarded steps have run, their rows are planned again.
void Scheduler::replan_discarded(Running& running) {
    if (running.steps_in_flight > 0) {
        return;
    }
    // Those steps overwrote the hidden states kept for MTP, so it resumes as after a cache hit:
    // from the last MTP entry, which with a side cache is never behind.
    const int computed = running.sequence.computed();
    const bool lags = options_.speculation.method == DraftMethod::mtp && !running.side;
    running.sequence.start(computed - (lags ? computed % options_.page_size : 0));
    running.discarding = false;
    running.overtakes = true;
}

void Scheduler::commit_side_cache(Running& running, int start) {
    if (running.side) {
        running.side->commit(start, running.sequence.computed(), running.published,
                             [&](int pages) { return tree_.id_of(running.pages[pages - 1]); });
    }
}

void Scheduler::publish_full_pages(Running& running) {
    const int full_pages = running.sequence.computed() / options_.page_size;
    PageTable duplicates;
    for (; running.published < full_pages; ++running.published) {
        if (auto own = tree_.publish(running.pages, running.published, running.sequence.text())) {
            if (!running.preempting) {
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

}  // namespace halfbyte
