#include "engine/runner/step_shape.h"

#include <bit>
#include <cstdint>

#include "base/rounding.h"

namespace halfbyte {
namespace {

/// Whether its rows are one token and that token's drafts, which all sample.
bool only_decodes(const PlanEntry& entry) {
    return entry.samples && entry.targets.empty() && std::ssize(entry.tokens) == 1 + entry.drafts &&
           !entry.state.source;
}

int power_of_two_from(int count) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
}

}  // namespace

StepShape StepShape::largest(const Capacity& capacity) {
    return {.rows = capacity.max_rows(),
            .most_keys = capacity.context_length,
            .mtp_entries = capacity.max_rows() + capacity.max_running * kKeptStates,
            .chains = capacity.max_running,
            .draft_steps = kMaxDrafts};
}

std::optional<StepShape> StepShape::of(std::span<const StepPlan> plans, const Capacity& capacity) {
    StepShape shape;
    for (const StepPlan& plan : plans) {
        if (!std::ranges::all_of(plan.entries, only_decodes)) {
            return std::nullopt;
        }
        shape.most_keys = std::max(shape.most_keys, keys_for_sizing(plan, capacity));
        for (const PlanEntry& entry : plan.entries) {
            shape.draft_steps = std::max(shape.draft_steps, entry.next_drafts);
        }
    }

    const auto most = [&](const auto& count) { return GroupCounts(plans, count).most(); };
    const int rows = most([](const PlanEntry& entry) { return 1 + entry.drafts; });
    const int sequences = most([](const PlanEntry& /*entry*/) { return 1; });
    const int entries = most([](const PlanEntry& entry) { return entry.mtp_entries; });
    const int chains = most([](const PlanEntry& entry) { return entry.is_chain() ? 1 : 0; });

    const StepShape limit = largest(capacity);
    shape.rows = std::min(padded_size(rows), limit.rows);
    if (capacity.speculation.method != DraftMethod::mtp) {
        return shape;
    }

    // These two follow the sequences and the rows, so that they add few shapes.
    shape.chains = chains > 0 ? std::min(padded_size(sequences), limit.chains) : 0;
    if (entries > 0) {
        const int for_each_row = power_of_two_from(divide_up(entries, shape.rows));
        shape.mtp_entries = std::min(shape.rows * for_each_row, limit.mtp_entries);
    }
    return shape;
}

std::string StepShape::key(std::string_view part_of_step) const {
    const auto sizes = std::bit_cast<std::array<int, sizeof(StepShape) / sizeof(int)>>(*this);
    std::string text(part_of_step);
    for (const int size : sizes) {
        text += ' ' + std::to_string(size);
    }
    return text;
}

int padded_size(int count) {
    constexpr int kLeastStep = 8;
    const int doubled = power_of_two_from(count);
    return count <= kLeastStep ? doubled : round_up(count, std::max(kLeastStep, doubled / 8));
}

int keys_for_sizing(const StepPlan& plan, const Capacity& capacity) {
    std::uint64_t keys = 2048;
    for (const PlanEntry& entry : plan.entries) {
        keys = std::max<std::uint64_t>(
            keys, (entry.kept_pages + entry.pages.size()) * capacity.page_size);
    }
    return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(keys), capacity.context_length));
}

IntList GroupCounts::pad(int size) {
    IntList flags;
    for (int& total : std::span(totals_).first(groups_)) {
        flags.insert(flags.end(), total, 0);
        flags.insert(flags.end(), size - total, 1);
        total = size;
    }
    return flags;
}

}  // namespace halfbyte
