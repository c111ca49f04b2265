#include "api/stream.h"

#include <utility>

namespace halfbyte {
namespace {

Generation submit(const ServedModel& model, const std::function<GenerationRequest()>& translate) {
    try {
        return {model, translate()};
    } catch (const QueueFull& error) {
        throw OverloadError(error.what());
    } catch (const Error& error) {
        throw RequestError(error.what());
    }
}

FinishReason to_reason(Finish finish) {
    if (finish == Finish::stop) {
        return FinishReason::stop;
    }
    return finish == Finish::length ? FinishReason::length : FinishReason::cancelled;
}

}  // namespace

Stream::State::State(std::shared_ptr<const ServedModel> served,
                     const std::function<GenerationRequest()>& translate)
    : model(std::move(served)), generation(submit(*model, translate)) {}

Chunk Stream::State::read() {
    Chunk chunk;
    for (const Delta& delta : generation.wait()) {
        for (const OutputPart& part : delta.parts) {
            if (part.kind == OutputPart::Kind::reasoning) {
                chunk.reasoning += part.text;
            }
        }
        chunk.text += delta.text;

        if (delta.finish == Finish::error) {
            failure = delta.error;
            refused = delta.refusal != nullptr;
        } else if (delta.finish) {
            completion.finish_reason = to_reason(*delta.finish);
        }
    }

    const Usage& usage = generation.usage();
    completion.reasoning += chunk.reasoning;
    completion.text += chunk.text;
    completion.usage = {.prompt_tokens = usage.prompt_tokens,
                        .cached_tokens = usage.cached_tokens,
                        .completion_tokens = usage.completion_tokens,
                        .reasoning_tokens = usage.reasoning_tokens};
    return chunk;
}

void Stream::State::throw_if_failed() const {
    if (failure && refused) {
        throw RequestError(*failure);
    }
    if (failure) {
        throw EngineError(*failure);
    }
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

std::optional<Chunk> Stream::next() {
    const std::lock_guard lock(state_->reading);
    while (!state_->generation.done()) {
        Chunk chunk = state_->read();
        if (!chunk.reasoning.empty() || !chunk.text.empty()) {
            return chunk;
        }
    }
    state_->throw_if_failed();
    return std::nullopt;
}

Completion Stream::result() {
    const std::lock_guard lock(state_->reading);
    while (!state_->generation.done()) {
        state_->read();
    }
    state_->throw_if_failed();
    return state_->completion;
}

void Stream::cancel() {
    state_->generation.cancel();
}

}  // namespace halfbyte
