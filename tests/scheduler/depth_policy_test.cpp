// `--speculative-num-steps auto` against simulated machines and clients, on a virtual clock.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <random>

#include "scheduler/scheduler.h"

namespace halfbyte {
namespace {

struct Machine {
    double row_cost = 0;  // of the first draft, in plain steps
    double draft_cost = 0;
    double drafting_overhead = 0;  // once in a step that drafts

    /// Later rows cost less, as they begin to share experts.
    double verify(double drafts) const { return 1 + row_cost * std::pow(drafts, 0.9); }

    double draft(int steps) const { return steps > 0 ? drafting_overhead + steps * draft_cost : 0; }

    double best_speed(double chance) const {
        double best = 0;
        double tokens = 0;
        for (int depth = 0; depth <= kMaxDrafts; ++depth) {
            tokens += std::pow(chance, depth);
            best = std::max(best, tokens / (verify(depth) + draft(depth)));
        }
        return best;
    }
};

/// It sends one request after another.
struct Client {
    double chance = 0;  // that a draft is accepted
    int length = 48;
    int hard_tokens = 0;  // at the start of each answer, where none is

    int finished = 0;
    DraftCounts drafts;
};

/// The clock is noisy, stalls now and then, and drifts. Two steps are in flight, as in the engine.
class Server {
public:
    explicit Server(const Machine& machine) : machine(machine) {}

    /// Until the first client has had `requests` answers. Returns it.
    Client serve(std::vector<Client> clients, int requests) {
        clients_ = std::move(clients);
        for (Client& client : clients_) {
            submit(client);
        }
        while (clients_[0].finished < requests) {
            step();
        }
        for (const auto& [request, client] : std::exchange(open_, {})) {
            scheduler_.cancel(request);
        }
        while (!plans_.empty()) {
            step();
        }
        return clients_[0];
    }

    /// Tokens a second, as a share of what the best fixed depth would give.
    double efficiency(const Client& client, int requests) {
        seconds_ = 0;
        serve({client}, requests);
        return requests * client.length / seconds_ / machine.best_speed(client.chance);
    }

    Machine machine;

private:
    double uniform() { return static_cast<double>(random_()) * 0x1p-32; }

    void submit(Client& client) {
        open_[scheduler_.submit({.prompt = {1, 2}, .max_new_tokens = client.length})] = &client;
    }

    void step() {
        while (plans_.size() < 2) {
            std::optional<StepPlan> plan = scheduler_.plan();
            if (!plan) {
                break;
            }
            plans_.push_back(std::move(*plan));
        }
        for (const Update& update : scheduler_.commit(run(plans_.front()))) {
            Client& client = *open_.at(update.request);
            client.drafts.add_step(update.drafts, static_cast<int>(update.tokens.size()) - 1);
            if (update.finish) {
                ++client.finished;
                open_.erase(update.request);
                submit(client);
            }
        }
        plans_.pop_front();
    }

    StepOutput run(const StepPlan& plan) {
        StepOutput output;
        double drafts = 0;
        int draft_steps = 0;
        for (const PlanEntry& entry : plan.entries) {
            const auto open = open_.find(entry.request);
            const bool hard = open == open_.end() || entry.start < open->second->hard_tokens;
            const double chance = hard ? 0 : open->second->chance;
            int accepted = 0;
            while (accepted < entry.drafts && uniform() < chance) {
                ++accepted;
            }
            output.entries.push_back({.sampled = std::vector<ScoredToken>(1 + accepted),
                                      .drafts = std::vector<ScoredToken>(entry.next_drafts)});
            drafts += entry.drafts;
            draft_steps = std::max(draft_steps, entry.next_drafts);
        }
        const double verify = machine.verify(drafts / static_cast<double>(plan.entries.size()));
        seconds_ += verify + machine.draft(draft_steps);

        const double pace = (1 + ++steps_ / 1000.0) * (0.95 + uniform() / 10);
        const auto stall = [&] { return uniform() < 0.02 ? 4 : 1; };
        output.draft_seconds = machine.draft(draft_steps) * pace * stall();
        output.seconds = output.draft_seconds + verify * pace * stall();
        return output;
    }

    Scheduler scheduler_{{.page_size = 64,
                          .pages = 1024,
                          .max_running = 16,
                          .chunk_size = 64,
                          .prefix_cache = false,
                          .speculation = {DraftMethod::mtp, kMaxDrafts, true, 1024}}};
    std::vector<Client> clients_;
    std::map<RequestId, Client*> open_;
    std::deque<StepPlan> plans_;
    std::mt19937 random_{3};
    int steps_ = 0;
    double seconds_ = 0;
};

constexpr Client kRandomPrompts = {.chance = 0};
constexpr Client kRealPrompts = {.chance = 0.97};

// On the third, a single draft never pays, but a chain does.
constexpr Machine kMachines[] = {{0.15, 0.07}, {0.3, 0.3}, {0.2, 0.25, 0.7}};

TEST(DepthPolicy, AUselessHeadCostsAlmostNothing) {
    for (const double row_cost : {0.02, 0.15, 0.4}) {
        for (const double draft_cost : {0.05, 0.3, 1.5}) {
            EXPECT_GT(Server({row_cost, draft_cost}).efficiency({0, 3000}, 3), 0.98)
                << row_cost << ", " << draft_cost;
        }
        // Every request makes its own trials, which weigh more in a short one.
        EXPECT_GT(Server({row_cost, 0.05}).efficiency({0, 300}, 30), 0.98) << row_cost;
        EXPECT_GT(Server({row_cost, 0.05}).efficiency({0, 48}, 100), 0.96) << row_cost;
    }
}

TEST(DepthPolicy, ComesCloseToTheBestFixedDepth) {
    for (const double chance : {0.3, 0.6, 0.8, 0.95}) {
        for (const double row_cost : {0.02, 0.15, 0.5}) {
            EXPECT_GT(Server({row_cost, 0.07}).efficiency({chance, 300}, 30), 0.92)
                << chance << ", " << row_cost;
        }
    }
}

TEST(DepthPolicy, FollowsTheTextAsItChanges) {
    Server server({0.5, 0.1});
    for (const double chance : {0.9, 0.0, 0.9}) {
        EXPECT_GT(server.efficiency({chance, 3000}, 1), 0.92) << chance;
    }

    // Without drafts, it would take 3000 steps.
    const Client changing = {.chance = 0.97, .length = 3000, .hard_tokens = 1000};
    EXPECT_LT(server.serve({changing}, 1).drafts.steps, 1700);
}

TEST(DepthPolicy, RecoversWithinTwentyRequests) {
    for (const Machine& machine : kMachines) {
        Server server(machine);
        server.serve({kRandomPrompts}, 100);
        EXPECT_GT(server.serve({kRealPrompts}, 20).drafts.accept_length(), 3.5) << machine.row_cost;
    }
}

TEST(DepthPolicy, RecoversFromATimeWhenDraftsWereDear) {
    for (const Machine& machine : kMachines) {
        Server server({.row_cost = 1, .draft_cost = 30});
        server.serve({kRandomPrompts}, 100);
        server.machine = machine;
        server.serve({kRealPrompts}, 20);
        EXPECT_GT(server.serve({kRealPrompts}, 10).drafts.accept_length(), 3.5) << machine.row_cost;
    }
}

TEST(DepthPolicy, OtherClientsCannotTurnDraftsOff) {
    std::vector<Client> clients(8, kRandomPrompts);
    clients[0] = kRealPrompts;
    for (const Machine& machine : kMachines) {
        Server server(machine);
        server.serve({kRandomPrompts}, 100);
        EXPECT_GT(server.serve(clients, 20).drafts.accept_length(), 3.5) << machine.row_cost;
    }
}

}  // namespace
}  // namespace halfbyte
