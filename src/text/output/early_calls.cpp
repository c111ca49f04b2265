#include "text/output/early_calls.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"

namespace halfbyte {
namespace {

/// A model that writes more than this after a call is still thinking, and its stream must go on.
constexpr std::size_t kMostProseBetweenCalls = 512;

}  // namespace

EarlyCalls::EarlyCalls(const CallSyntax* syntax, std::shared_ptr<const Json> schemas)
    : syntax_(syntax), schemas_(std::move(schemas)) {}

std::string EarlyCalls::push(std::string_view reasoning) {
    if (syntax_ == nullptr) {
        return std::string(reasoning);
    }
    std::string thought;
    for (const char byte : reasoning) {
        read(byte, thought);
    }
    return thought;
}

void EarlyCalls::read(char byte, std::string& thought) {
    if (call_ == nullptr) {
        const MarkerScanner::Step step = scanner_.push(byte, syntax_->openers);
        read_prose(step.text, thought);
        if (!step.marker.empty()) {
            call_ = syntax_->make_reader({*syntax_, step.marker, *schemas_});
            call_text_ = step.marker;
        }
        return;
    }

    call_text_ += byte;
    OutputParts unused;
    const CallReader::Status status = call_->push(byte, unused);
    if (status == CallReader::Status::reading) {
        return;
    }
    call_.reset();
    const std::string text = std::exchange(call_text_, {});
    if (status == CallReader::Status::ended) {
        last_run_ = last_run_.value_or(held_.size());
        held_ += text;
        prose_bytes_ = 0;
        return;
    }
    // Its end may be the start of a real call.
    const std::size_t tail = std::max<std::size_t>(text.rfind('<'), 1);
    read_prose(text.substr(0, tail), thought);
    thought += push(text.substr(tail));
}

void EarlyCalls::read_prose(std::string_view text, std::string& thought) {
    (held_.empty() ? thought : held_) += text;
    prose_bytes_ += text.size();
    if (!trimmed(text).empty()) {
        last_run_.reset();
    }
    if (prose_bytes_ > kMostProseBetweenCalls) {
        thought += take_settled();
    }
}

std::string EarlyCalls::take_settled() {
    last_run_.reset();
    return std::exchange(held_, {});
}

std::string EarlyCalls::release() {
    call_.reset();
    return take_settled() + std::exchange(call_text_, {}) + scanner_.take_held();
}

EarlyCalls::Split EarlyCalls::end_of_turn(bool closed) {
    OutputParts unused;
    std::optional<std::size_t> start;
    if (closed) {
        start = call_ == nullptr && scanner_.held().empty() ? last_run_ : std::nullopt;
    } else if (!held_.empty() ||
               (call_ && call_->end_of_turn(unused) == CallReader::Status::ended)) {
        start = 0;
    }
    const std::string text = release();
    const std::size_t split = start.value_or(text.size());
    return {text.substr(0, split), text.substr(split)};
}

}  // namespace halfbyte
