#include "engine/parallel/step_codec.h"

#include <concepts>
#include <tuple>
#include <type_traits>

#include "base/error.h"

namespace halfbyte {
namespace {

template <class Value, class Kind>
concept Is = std::same_as<std::remove_const_t<Value>, Kind>;

// The bindings name every field, so a new one cannot be forgotten here.

auto fields(Is<Sampling> auto& sampling) {
    auto& [repetition, frequency, presence, bias, temperature, top_k, top_p, min_p, seed, choice,
           top_logprobs] = sampling;
    return std::tie(repetition, frequency, presence, bias, temperature, top_k, top_p, min_p, seed,
                    choice, top_logprobs);
}

auto fields(Is<PlanEntry> auto& entry) {
    auto& [request, request_slot, start, tokens, pages, first_scored_row, targets, samples,
           prompt_length, sampling, drafts, masks, awaits_masks, slack, replays, mtp_entries,
           kept_states, next_drafts] = entry;
    return std::tie(request, request_slot, start, tokens, pages, first_scored_row, targets, samples,
                    prompt_length, sampling, drafts, masks, awaits_masks, slack, replays,
                    mtp_entries, kept_states, next_drafts);
}

auto fields(Is<StepPlan> auto& plan) {
    auto& [entries, moves] = plan;
    return std::tie(entries, moves);
}

auto fields(Is<WorkerCommand> auto& command) {
    auto& [plans, masks, finish] = command;
    return std::tie(plans, masks, finish);
}

auto fields(Is<ScoredToken> auto& token) {
    auto& [id, logprob, top] = token;
    return std::tie(id, logprob, top);
}

auto fields(Is<OutputEntry> auto& entry) {
    auto& [scores, sampled, drafts, finite] = entry;
    return std::tie(scores, sampled, drafts, finite);
}

auto fields(Is<StepOutput> auto& output) {
    auto& [entries, seconds, draft_seconds, expert_load] = output;
    return std::tie(entries, seconds, draft_seconds, expert_load);
}

class StepWriter {
public:
    template <class Value>
    void write(const Value& value) {
        if constexpr (std::is_trivially_copyable_v<Value>) {
            write_bytes(&value, sizeof value);
        } else {
            std::apply([&](const auto&... field) { (write(field), ...); }, fields(value));
        }
    }

    template <class Value>
    void write(const std::vector<Value>& values) {
        write(values.size());
        if constexpr (std::is_trivially_copyable_v<Value>) {
            write_bytes(values.data(), values.size() * sizeof(Value));
        } else {
            for (const Value& value : values) {
                write(value);
            }
        }
    }

    template <class Value>
    void write(const std::shared_ptr<const Value>& pointer) {
        write(pointer != nullptr);
        if (pointer) {
            write(*pointer);
        }
    }

    std::string message;

private:
    void write_bytes(const void* first, std::size_t bytes) {
        message.append(static_cast<const char*>(first), bytes);
    }
};

class StepReader {
public:
    explicit StepReader(std::string_view message) : rest_(message) {}

    template <class Value>
    Value take() {
        Value value{};
        read(value);
        return value;
    }

private:
    template <class Value>
    void read(Value& value) {
        if constexpr (std::is_trivially_copyable_v<Value>) {
            read_bytes(&value, sizeof value);
        } else {
            std::apply([&](auto&... field) { (read(field), ...); }, fields(value));
        }
    }

    template <class Value>
    void read(std::vector<Value>& values) {
        values.resize(take<std::size_t>());
        if constexpr (std::is_trivially_copyable_v<Value>) {
            read_bytes(values.data(), values.size() * sizeof(Value));
        } else {
            for (Value& value : values) {
                read(value);
            }
        }
    }

    template <class Value>
    void read(std::shared_ptr<const Value>& pointer) {
        pointer = take<bool>() ? std::make_shared<const Value>(take<Value>()) : nullptr;
    }

    void read_bytes(void* first, std::size_t bytes) {
        ensure(bytes <= rest_.size(), "a step's message is whole");
        rest_.remove_prefix(rest_.copy(static_cast<char*>(first), bytes));
    }

    std::string_view rest_;
};

template <class Value>
std::string encode(const Value& value) {
    StepWriter writer;
    writer.write(value);
    return std::move(writer.message);
}

}  // namespace

std::string encode_command(const WorkerCommand& command) {
    return encode(command);
}

WorkerCommand decode_command(std::string_view message) {
    return StepReader(message).take<WorkerCommand>();
}

std::string encode_output(const StepOutput& output) {
    return encode(output);
}

StepOutput decode_output(std::string_view message) {
    return StepReader(message).take<StepOutput>();
}

}  // namespace halfbyte
