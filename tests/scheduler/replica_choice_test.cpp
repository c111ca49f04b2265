#include "scheduler/replica_choice.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

/// Conversations that share a system prompt, with a fixed number of turns open at any time.
class Conversations {
public:
    Conversations(int replicas, int total_pages) : served(replicas) {
        for (int replica = 0; replica < replicas; ++replica) {
            schedulers_.emplace_back(SchedulerOptions{16, total_pages / replicas, 64, 256});
        }
        std::vector<TokenId> system;
        add_text(system, 300);
        for (int index = 0; index < 200; ++index) {
            waiting_.push_back({system, 8});
        }
    }

    double hit_rate(std::size_t at_once) {
        while (!waiting_.empty() || !open_.empty()) {
            while (!waiting_.empty() && open_.size() < at_once) {
                ask(at_once);
            }
            for (int replica = 0; replica < std::ssize(schedulers_); ++replica) {
                step(replica);
            }
        }
        return cached_tokens_ / prompt_tokens_;
    }

    std::vector<int> served;

private:
    struct Talk {
        std::vector<TokenId> tokens;
        int turns_left = 0;
    };

    void add_text(std::vector<TokenId>& tokens, std::size_t count) {
        std::generate_n(std::back_inserter(tokens), count, [&] { return random_() % 1000; });
    }

    /// Twice as many conversations are under way as have a turn open.
    void ask(std::size_t at_once) {
        const auto next = waiting_.begin() + random_() % std::min(at_once, waiting_.size());
        Talk talk = std::move(*next);
        waiting_.erase(next);
        add_text(talk.tokens, 20 + random_() % 100);

        std::vector<ReplicaOffer> offers(schedulers_.size());
        std::ranges::transform(schedulers_, offers.begin(),
                               [&](const Scheduler& each) { return each.offer({talk.tokens}); });
        const int replica = choose_replica(offers, std::ssize(talk.tokens), turn_++);
        const RequestId id = schedulers_[replica].submit(
            {.prompt = talk.tokens, .max_new_tokens = static_cast<int>(5 + random_() % 20)});
        ++served[replica];
        prompt_tokens_ += talk.tokens.size();
        open_[{replica, id}] = std::move(talk);
    }

    void step(int replica) {
        const std::optional<StepPlan> plan = schedulers_[replica].plan();
        if (!plan) {
            return;
        }
        StepOutput output;
        for (const PlanEntry& entry : plan->entries) {
            output.entries.push_back({.sampled = std::vector<ScoredToken>(entry.samples ? 1 : 0)});
        }
        for (const Update& update : schedulers_[replica].commit(output)) {
            Talk& talk = open_.at({replica, update.request});
            talk.tokens.resize(talk.tokens.size() + update.tokens.size());
            if (update.finish) {
                cached_tokens_ += update.cached_tokens;
                if (--talk.turns_left > 0) {
                    waiting_.push_front(std::move(talk));
                }
                open_.erase({replica, update.request});
            }
        }
    }

    std::mt19937 random_{3};
    std::deque<Scheduler> schedulers_;
    std::deque<Talk> waiting_;
    std::map<std::pair<int, RequestId>, Talk> open_;
    int turn_ = 0;
    double prompt_tokens_ = 0;
    double cached_tokens_ = 0;
};

TEST(ReplicaChoice, KeepsTheHitRateOfOneReplicaAndUsesBoth) {
    for (const std::size_t at_once : {4, 32}) {
        const double one = Conversations(1, 4000).hit_rate(at_once);
        Conversations on_two(2, 4000);
        const double two = on_two.hit_rate(at_once);

        std::cout << at_once << " at once: " << one << " and " << two << ", served "
                  << on_two.served[0] << " and " << on_two.served[1] << '\n';
        EXPECT_GT(one, 0.8);
        EXPECT_GT(two, one - 0.05);
        EXPECT_NEAR(on_two.served[0], 800, 100);
    }
}

TEST(ReplicaChoice, LeavesAPrefixOnlyForAMuchShorterQueue) {
    const auto choice = [](int open) {
        return choose_replica(std::array{ReplicaOffer{{}, 10}, ReplicaOffer{{900}, open}}, 1000, 0);
    };
    EXPECT_EQ(choice(20), 1);
    EXPECT_EQ(choice(30), 0);
}

}  // namespace
}  // namespace halfbyte
