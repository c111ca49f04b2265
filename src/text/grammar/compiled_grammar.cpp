#include "text/grammar/compiled_grammar.h"

#include <algorithm>
#include <utility>

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kMostRecalledTokens = 64;

// Warming up may take this part of the time for compiling.
constexpr int kWarmingParts = 8;

// A reading is copied for drafts, and an item that ends is parsed.
constexpr std::size_t kReadingCopies = 32;

bool is_shortage(const Error& error) {
    return dynamic_cast<const OutOfMemory*>(&error) || dynamic_cast<const OverBudget*>(&error);
}

/// Passes one stop token's signal on to a source.
struct Forward {
    void operator()() { source.request_stop(); }

    std::stop_source source;
};

}  // namespace

/// One call's use of the grammar, with the time that it may take.
class CompiledGrammar::Turn {
public:
    Turn(CompiledGrammar& compiled, const std::stop_token& ended) : compiled_(compiled) {
        std::unique_lock lock(compiled.mutex_);
        compiled.turn_ended_.wait(lock, ended, [&] { return !compiled.in_turn_; });
        if (ended.stop_requested()) {
            throw Abandoned();
        }
        compiled.in_turn_ = true;
        compiled.deadline_ = Deadline("making a token mask", compiled.limits_.compile_time, ended);
    }

    ~Turn() {
        const std::shared_ptr<TokenAutomaton>& automaton = compiled_.automaton_;
        if (automaton) {
            automaton->trim();
        }
        compiled_.learned_bytes_ = automaton ? automaton->reserved_bytes() : 0;

        const std::scoped_lock lock(compiled_.mutex_);
        compiled_.in_turn_ = false;
        compiled_.turn_ended_.notify_all();
    }

    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

private:
    CompiledGrammar& compiled_;
};

class CompiledGrammar::Follower final : public Matcher {
public:
    Follower(std::shared_ptr<CompiledGrammar> compiled, std::optional<int> budget,
             const std::stop_token& left, const std::stop_token& ended)
        : compiled_(std::move(compiled)),
          budget_(budget),
          on_leaving_(left, Forward{stop_}),
          on_ending_(ended, Forward{stop_}),
          memory_(compiled_->owner_.reservation(), compiled_->limits_.grammar_bytes),
          readings_(memory_) {}

    std::vector<SharedMask> masks(std::span<const TokenId> drafts) override {
        return in_turn([&] {
            Position position = position_;
            std::vector<SharedMask> masks;
            while (std::optional<SharedMask> mask = mask_at(position)) {
                masks.push_back(std::move(*mask));
                if (masks.size() > drafts.size() || !step(position, drafts[masks.size() - 1])) {
                    break;
                }
            }
            return masks;
        });
    }

    bool advance(TokenId token) override {
        return in_turn([&] { return step(position_, token); });
    }

    std::optional<std::vector<SharedMask>> recall(std::span<const TokenId> tokens,
                                                  std::span<const TokenId> drafts) override {
        CompiledGrammar& compiled = *compiled_;
        const std::unique_lock lock(compiled.mutex_, std::try_to_lock);
        if (!lock || compiled.in_turn_ || !compiled.automaton_ ||
            (automaton_ && automaton_ != compiled.automaton_) ||
            position_.reading.items.are_open() ||
            tokens.size() + drafts.size() > kMostRecalledTokens) {
            return std::nullopt;
        }
        automaton_ = compiled.automaton_;

        Position reached{{position_.reading.state}, position_.thought};
        for (const TokenId token : tokens) {
            if (recall_step(reached, token) != true) {
                return std::nullopt;
            }
        }
        std::optional<std::vector<SharedMask>> masks = recall_masks(reached, drafts);
        if (masks) {
            position_ = std::move(reached);
        }
        return masks;
    }

    const void* shared_state() const override { return compiled_.get(); }

private:
    struct Position {
        TokenAutomaton::Reading reading;
        int thought = 0;  // tokens since the reasoning began
    };

    /// If memory is short, the grammar forgets what it has worked out, and the work is tried again.
    template <class Work>
    std::invoke_result_t<Work> in_turn(const Work& work) {
        CompiledGrammar& compiled = *compiled_;
        const Turn turn(compiled, stop_.get_token());
        if (compiled.automaton_ && compiled.automaton_->bytes() > compiled.full_at_) {
            compiled.forget();
        }
        for (;;) {
            const bool is_afresh = !compiled.automaton_;
            try {
                move_to_present_automaton();
                return work();
            } catch (const Error& error) {
                if (!is_shortage(error)) {
                    throw;
                }
                compiled.forget();
                if (is_afresh) {
                    // It is freed here, and not by whichever thread destroys the matcher.
                    automaton_ = nullptr;
                    position_ = {{Automaton::kDead}};
                    throw;
                }
            }
        }
    }

    void move_to_present_automaton() {
        CompiledGrammar& compiled = *compiled_;
        if (!compiled.automaton_) {
            compiled.begin_automaton();
        }
        if (automaton_ && automaton_ != compiled.automaton_) {
            // A deep stack must not fill the new one at once.
            const std::size_t before = compiled.automaton_->bytes();
            position_.reading.state =
                compiled.automaton_->import(*automaton_, position_.reading.state);
            compiled.full_at_ += std::max(compiled.automaton_->bytes(), before) - before;
        }
        automaton_ = compiled.automaton_;
    }

    /// The next token of the closing marker, once the thinking budget is spent.
    std::optional<TokenId> forced_at(const Position& position) const {
        if (!budget_ || position.thought < *budget_ ||
            !automaton_->is_reasoning(position.reading.state)) {
            return std::nullopt;
        }
        const std::vector<TokenId>& close = compiled_->grammar_.reasoning_close;
        return close[(position.thought - *budget_) % close.size()];
    }

    std::optional<SharedMask> mask_at(const Position& position) const {
        const std::optional<TokenId> forced = forced_at(position);
        return forced ? automaton_->mask_of_only(*forced) : automaton_->mask(position.reading);
    }

    bool step(Position& position, TokenId token) {
        TokenAutomaton::Reading next = position.reading;
        if (!automaton_->read(next, token) || forced_at(position).value_or(token) != token) {
            return false;
        }
        readings_.raise_to(next.items.shared_bytes() + kReadingCopies * next.items.own_bytes());
        move(position, std::move(next));
        return true;
    }

    void move(Position& position, TokenAutomaton::Reading next) const {
        position.thought += automaton_->is_reasoning(position.reading.state) ? 1 : 0;
        position.reading = std::move(next);
    }

    /// As `step`, if its answer is known.
    std::optional<bool> recall_step(Position& position, TokenId token) const {
        const Automaton::State next = automaton_->recall_state(position.reading.state, token);
        if (next == Automaton::kUnknown || forced_at(position)) {
            return std::nullopt;
        }
        if (next != Automaton::kDead) {
            move(position, {next});
        }
        return next != Automaton::kDead;
    }

    std::optional<std::vector<SharedMask>> recall_masks(Position position,
                                                        std::span<const TokenId> drafts) const {
        std::vector<SharedMask> masks;
        for (std::size_t i = 0;; ++i) {
            const SharedMask* mask = automaton_->recall_mask(position.reading.state);
            if (!mask || forced_at(position)) {
                return std::nullopt;
            }
            masks.push_back(*mask);
            const std::optional<bool> goes_on =
                i < drafts.size() ? recall_step(position, drafts[i]) : false;
            if (goes_on != true) {
                return goes_on.has_value() ? std::optional(std::move(masks)) : std::nullopt;
            }
        }
    }

    std::shared_ptr<CompiledGrammar> compiled_;
    std::optional<int> budget_;

    std::stop_source stop_;
    std::stop_callback<Forward> on_leaving_;
    std::stop_callback<Forward> on_ending_;

    Account memory_;
    Held readings_;

    std::shared_ptr<TokenAutomaton> automaton_;  // the one that names `position_`
    Position position_;
};

class CompiledGrammar::Rules final : public Constraint {
public:
    Rules(std::shared_ptr<CompiledGrammar> compiled, std::optional<int> budget,
          std::stop_token left)
        : compiled_(std::move(compiled)), budget_(budget), left_(std::move(left)) {}

    std::unique_ptr<Matcher> start(std::stop_token ended) const override {
        return std::make_unique<Follower>(compiled_, budget_, left_, ended);
    }

private:
    std::shared_ptr<CompiledGrammar> compiled_;
    std::optional<int> budget_;
    std::stop_token left_;
};

CompiledGrammar::CompiledGrammar(OutputGrammar grammar,
                                 std::shared_ptr<const Vocabulary> vocabulary,
                                 std::size_t most_growth, const GrammarLimits& limits,
                                 const Requester& requester, CompileMeter& meter)
    : grammar_(std::move(grammar)),
      network_memory_(meter.memory.close(sizeof(*this) + grammar_.network.bytes())),
      vocabulary_(std::move(vocabulary)),
      most_growth_(most_growth),
      limits_(limits),
      owner_{requester.tenant, requester.budget},
      deadline_(meter.time.part(limits.compile_time / kWarmingParts)) {
    // Whatever warming up leaves undone, the first masks will do or be refused for.
    try {
        begin_automaton();
        automaton_->warm_up();
    } catch (const Error& error) {
        requester.check_present();
        if (is_shortage(error)) {
            forget();
        }
    }
    if (automaton_) {
        automaton_->trim();
        learned_bytes_ = automaton_->reserved_bytes();
        full_at_ = automaton_->bytes() + most_growth_;
    }
}

void CompiledGrammar::begin_automaton() {
    automaton_ = std::make_shared<TokenAutomaton>(grammar_, *vocabulary_, deadline_,
                                                  owner_.reservation(), limits_.grammar_bytes);
    full_at_ = automaton_->bytes() + most_growth_;
}

/// Matchers keep the old automaton until their next call, for the sake of their states.
void CompiledGrammar::forget() {
    if (automaton_) {
        std::exchange(automaton_, nullptr)->retire();
    }
}

std::shared_ptr<const Constraint> CompiledGrammar::constraint(
    std::shared_ptr<CompiledGrammar> grammar, std::optional<int> thinking_budget,
    std::stop_token left) {
    return std::make_shared<const Rules>(std::move(grammar), thinking_budget, std::move(left));
}

}  // namespace halfbyte::grammar
