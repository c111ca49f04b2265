#include "runtime/text_decoder.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/strings.h"
#include "text/dialects/dialect.h"
#include "text/output/channels.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

/// Whether a token is a marker that the parser must see, though it be special. As for a grammar, a
/// marker of channels is the one token that has all its bytes.
bool is_parsed(const Tokenizer& tokenizer, TokenId id, const ParserRules& rules) {
    const std::string_view bytes = tokenizer.bytes_of(id);
    return rules.thinking_tags.in_channels
               ? is_among(bytes, channels::kTokens)
               : rules.parses() && tokenizer.is_special(id) && is_marker(bytes);
}

}  // namespace

TextDecoder::TextDecoder(const Tokenizer& tokenizer, Rules rules)
    : TextDecoder(&tokenizer, std::make_shared<const Rules>(std::move(rules))) {}

TextDecoder::TextDecoder(const Tokenizer* tokenizer, std::shared_ptr<const Rules> rules)
    : tokenizer_(tokenizer), rules_(std::move(rules)), parser_(rules_->parser) {}

std::size_t TextDecoder::held_bytes(std::size_t token_bytes) const {
    // The parser keeps the reasoning, and a call in two forms, each with room to grow.
    constexpr std::size_t kParsersCopies = 4;
    return held_tokens_.size() * token_bytes + 2 * held_text_.size() +
           kParsersCopies * parsed_bytes_;
}

std::optional<Delta> TextDecoder::push(Update update) {
    if (finished_ || (update.tokens.empty() && !update.finish)) {
        return std::nullopt;
    }

    Delta delta;
    if (!std::exchange(started_, true)) {
        delta.first = true;
        delta.cached_tokens = update.cached_tokens;
    }
    for (ScoredToken& token : update.tokens) {
        if (!delta.finish) {
            read(std::move(token), delta);
        }
    }
    if (!delta.first && delta.generated > 0) {
        delta.drafts.add_step(update.drafts, delta.generated - 1);
    }
    if (!delta.finish && update.finish) {
        delta.error = std::move(update.error);
        delta.refusal = update.refusal;
        end(*update.finish, delta);
    }
    finished_ = delta.finish.has_value();
    delta.called = delta.finish == Finish::stop && last_call_whole_;
    return delta;
}

void TextDecoder::read(ScoredToken token, Delta& delta) {
    ++tokens_read_;
    const TokenId id = token.id;
    const bool was_reasoning = parser_.in_reasoning();
    held_tokens_.push_back({std::move(token), released_characters_ + count_characters(held_text_) +
                                                  parser_.held_characters()});

    if (std::ranges::count(rules_->stop_tokens, id) > 0) {
        end(Finish::stop, delta);
    } else {
        const std::string_view bytes = tokenizer_->bytes_of(id);
        parsed_bytes_ += rules_->parser.parses() ? bytes.size() : 0;
        if (is_parsed(*tokenizer_, id, rules_->parser)) {
            add_parts(parser_.push(utf8_.finish()), delta);
            add_parts(parser_.push_marker(bytes), delta);
        } else {
            const bool hidden = rules_->skip_special_tokens && tokenizer_->is_special(id);
            add_parts(parser_.push(hidden ? "" : utf8_.push(bytes)), delta);
        }
    }
    ++delta.generated;
    delta.reasoning_tokens += was_reasoning || parser_.in_reasoning() ? 1 : 0;
}

void TextDecoder::add_parts(const OutputParts& parts, Delta& delta) {
    for (const OutputPart& part : parts) {
        if (delta.finish) {
            return;
        }
        if (part.kind == OutputPart::Kind::answer) {
            add_answer(part.text, delta);
        } else {
            release_all(delta);
            append_part(delta.parts, part);
            last_call_whole_ = part.whole;
        }
    }
    if (!delta.finish) {
        release(find_partial_stop(), delta);
    }
}

void TextDecoder::add_answer(std::string_view text, Delta& delta) {
    held_text_ += text;
    if (tokens_read_ <= rules_->min_tokens) {
        release(held_text_.size(), delta);
    } else if (const std::string* stop = find_stop()) {
        release(held_text_.find(*stop), delta);
        delta.stop_string = *stop;
        delta.finish = Finish::stop;
    }
}

void TextDecoder::end(Finish finish, Delta& delta) {
    add_parts(parser_.push(utf8_.finish()), delta);
    add_parts(parser_.finish(finish == Finish::stop), delta);
    if (!delta.finish) {
        release_all(delta);
        delta.finish = finish;
    }
}

void TextDecoder::release(std::size_t bytes, Delta& delta) {
    const std::string_view text = std::string_view(held_text_).substr(0, bytes);
    delta.text += text;
    append_part(delta.parts, {OutputPart::Kind::answer, std::string(text)});
    released_characters_ += count_characters(text);
    held_text_.erase(0, bytes);

    // A token with no text of its own yet may be the first bytes of a stop string.
    const auto kept = std::ranges::find_if(held_tokens_, [this](const OutputToken& token) {
        return !rules_->stop_strings.empty() && token.offset >= released_characters_;
    });
    std::move(held_tokens_.begin(), kept, std::back_inserter(delta.tokens));
    held_tokens_.erase(held_tokens_.begin(), kept);
}

void TextDecoder::release_all(Delta& delta) {
    release(held_text_.size(), delta);
    std::ranges::move(std::exchange(held_tokens_, {}), std::back_inserter(delta.tokens));
}

const std::string* TextDecoder::find_stop() const {
    const auto place = [&](const std::string& stop) { return held_text_.find(stop); };
    const auto earliest = std::ranges::min_element(rules_->stop_strings, {}, place);
    const bool found =
        earliest != rules_->stop_strings.end() && place(*earliest) != std::string::npos;
    return found ? &*earliest : nullptr;
}

std::size_t TextDecoder::find_partial_stop() const {
    std::string_view tail = held_text_;
    const auto begins_with_tail = [&](const std::string& stop) { return stop.starts_with(tail); };
    while (!tail.empty() && std::ranges::none_of(rules_->stop_strings, begins_with_tail)) {
        tail.remove_prefix(1);
    }
    return held_text_.size() - tail.size();
}

}  // namespace halfbyte
