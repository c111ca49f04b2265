// Tenants whose traffic never ends, on a fake model. Each bound is in steps.

#include <deque>
#include <functional>
#include <map>

#include "scheduler/dice.h"
#include "scheduler/fake_model.h"

namespace halfbyte {
namespace {

constexpr int kScenes = 60;

/// A scheduler with clients who each ask again as soon as they are answered.
class Scene {
public:
    Scene(int seed, int steps_in_flight)
        : dice(seed),
          options{.page_size = dice.between(1, 4),
                  .pages = dice.between(32, 96),
                  .max_running = dice.between(6, 12),
                  .chunk_size = dice.between(6, 24),
                  .prefix_cache = !dice.one_in(3)},
          steps_in_flight_(steps_in_flight),
          scheduler_(options),
          model_(options) {}

    int pool_tokens() const { return options.pages * options.page_size; }

    Request request(const std::string& tenant, int prompt_tokens, int output_tokens) {
        Request made{.max_new_tokens = output_tokens, .cache_scope = tenant, .tenant = tenant};
        while (std::ssize(made.prompt) < prompt_tokens) {
            made.prompt.push_back(dice.between(0, FakeModel::kVocabSize - 1));
        }
        return made;
    }

    /// Of any size that fits in the pool.
    Request any_request(const std::string& tenant) {
        const int tokens = dice.between(2, pool_tokens() / (dice.one_in(2) ? 1 : 8));
        const int prompt_tokens = dice.between(1, tokens - 1);
        return request(tenant, prompt_tokens, tokens - prompt_tokens);
    }

    void add_clients(int count, const std::function<Request()>& next) {
        for (int client = 0; client < count; ++client) {
            submit(next(), next);
        }
    }

    RequestId submit(const Request& request, std::function<Request()> next = {}) {
        const RequestId id = scheduler_.submit(request);
        open_.emplace(id, Client{request, std::move(next)});
        return id;
    }

    void run(int steps) {
        for (int step = 0; step < steps; ++step) {
            const std::optional<StepPlan> plan = scheduler_.plan();
            if (plan) {
                count(in_flight_.emplace_back(*plan));
            }
            if (!plan || std::ssize(in_flight_) == steps_in_flight_) {
                commit();
            }
        }
    }

    /// The steps until it has its whole answer, or more than `most`.
    int steps_to_answer(const Request& request, int most) {
        const RequestId id = submit(request);
        int steps = 0;
        for (; open_.contains(id) && steps <= most; ++steps) {
            run(1);
        }
        return steps;
    }

    Dice dice;
    const SchedulerOptions options;

    // Of each tenant, summed over the steps
    std::map<std::string, int> entries;
    std::map<std::string, int> rows;
    std::map<std::string, int> pages;

    /// The most steps in a row that one of its requests missed in the middle of an answer.
    std::map<std::string, int> longest_gap;

private:
    struct Client {
        Request request;
        std::function<Request()> next;
        Answer answer;
        int gap = 0;
    };

    void count(const StepPlan& plan) {
        for (auto& [id, client] : open_) {
            const bool absent =
                std::ranges::find(plan.entries, id, &PlanEntry::request) == plan.entries.end();
            client.gap = absent && !client.answer.tokens.empty() ? client.gap + 1 : 0;
            int& longest = longest_gap[client.request.tenant];
            longest = std::max(longest, client.gap);
        }
        for (const PlanEntry& entry : plan.entries) {
            const std::string& tenant = open_.at(entry.request).request.tenant;
            entries[tenant] += 1;
            rows[tenant] += static_cast<int>(entry.tokens.size());
            pages[tenant] += static_cast<int>(entry.pages.size());
        }
    }

    void commit() {
        ASSERT_FALSE(in_flight_.empty()) << "open requests get no step";
        for (const Update& update : scheduler_.commit(model_.run(in_flight_.front()))) {
            open_.at(update.request).answer.add(update);
            if (update.finish) {
                const Client client = std::move(open_.extract(update.request).mapped());
                EXPECT_TRUE(client.answer == FakeModel::solo(client.request));
                if (client.next) {
                    submit(client.next(), client.next);
                }
            }
        }
        in_flight_.pop_front();
    }

    int steps_in_flight_;
    Scheduler scheduler_;
    FakeModel model_;
    std::deque<StepPlan> in_flight_;
    std::map<RequestId, Client> open_;
};

class Fairness : public testing::TestWithParam<int> {
protected:
    static void in_each_scene(const std::function<void(Scene&)>& check) {
        for (int seed = 0; seed < kScenes && !HasFailure(); ++seed) {
            SCOPED_TRACE(testing::Message() << "seed " << seed);
            Scene scene(seed, GetParam());
            check(scene);
        }
    }
};

TEST_P(Fairness, AShortRequestIsServedAtOnceWhateverAnotherTenantAsks) {
    in_each_scene([](Scene& scene) {
        scene.add_clients(60, [&] { return scene.any_request("hog"); });
        for (int round = 0; round < 5; ++round) {
            scene.run(scene.dice.between(1, 100));

            // A step for each token. Planning ahead adds one, and up to two each time that room is
            // made, since the hog's own requests may grow into the first that comes free.
            EXPECT_LE(scene.steps_to_answer(scene.request("modest", 2, 3), 99),
                      GetParam() == 1 ? 3 : 3 + 1 + 3 * 2);
        }
    });
}

TEST_P(Fairness, AShortPromptOvertakesTheLongOnesOfItsOwnTenant) {
    in_each_scene([](Scene& scene) {
        scene.add_clients(60, [&] { return scene.request("", scene.pool_tokens() / 3, 1); });
        for (int round = 0; round < 5; ++round) {
            scene.run(scene.dice.between(1, 100));
            EXPECT_LE(scene.steps_to_answer(scene.request("", 2, 1), 99), 2 * GetParam());
        }
    });
}

TEST_P(Fairness, NoStreamOfShortPromptsHoldsALongOneToUnderHalfItsPace) {
    in_each_scene([](Scene& scene) {
        scene.add_clients(60, [&] { return scene.request("", 2, 1); });
        scene.run(20);

        const int tokens = scene.pool_tokens() / 2;
        const int steps_of_those_ahead = GetParam() * 60 / 3;
        const int steps_of_its_own = tokens / (scene.options.chunk_size / 2) + 1;
        EXPECT_LE(scene.steps_to_answer(scene.request("", tokens, 1), 999),
                  steps_of_those_ahead + steps_of_its_own + GetParam());
    });
}

// Each of these clients needs only a little, so the pool never empties by itself.
TEST_P(Fairness, ARequestAsLargeAsThePoolIsNotStarved) {
    in_each_scene([](Scene& scene) {
        for (const char* tenant : {"a", "b", scene.dice.one_in(2) ? "c" : "large"}) {
            scene.add_clients(
                4, [&, tenant] { return scene.request(tenant, 2, scene.dice.between(1, 12)); });
        }
        scene.run(20);

        const int output = scene.dice.between(1, 30);
        const Request large = scene.request("large", scene.pool_tokens() - output, output);
        const int turn = 16 + scene.pool_tokens() / scene.options.chunk_size;
        EXPECT_LE(scene.steps_to_answer(large, 9999), 20 * turn);
    });
}

TEST_P(Fairness, TenantsWithAnyRequestsAllKeepGettingAnswers) {
    in_each_scene([](Scene& scene) {
        for (const char* tenant : {"a", "b", "c"}) {
            scene.add_clients(8, [&, tenant] { return scene.any_request(tenant); });
        }
        scene.run(50);

        // It may have to wait for the turns of all four, for each 16 steps of its own.
        const Request any = scene.any_request("d");
        const int turn = 16 + scene.pool_tokens() / scene.options.chunk_size;
        const int most = (2 + any.max_new_tokens / 16) * 4 * 6 * turn;
        EXPECT_LE(scene.steps_to_answer(any, most), most);
    });
}

/// The one who comes second, with fewer clients, gets as much as the first.
void expect_equal_shares(Scene& scene, std::map<std::string, int>& used, double tolerance,
                         const std::function<Request(const char*)>& request) {
    scene.add_clients(80, [&] { return request("first"); });
    scene.run(10);
    scene.add_clients(14, [&] { return request("second"); });
    scene.run(20);

    used.clear();
    scene.run(200);
    EXPECT_NEAR(used["second"] / static_cast<double>(used["first"] + used["second"]), 0.5,
                tolerance);
}

TEST_P(Fairness, TenantsShareTheRequestSlots) {
    in_each_scene([](Scene& scene) {
        if (scene.pool_tokens() >= 16 * scene.options.max_running) {
            // An odd request slot goes to one of them.
            expect_equal_shares(scene, scene.entries, 0.5 / scene.options.max_running + 0.01,
                                [&](const char* tenant) { return scene.request(tenant, 1, 12); });
        }
    });
}

TEST_P(Fairness, TenantsShareTheChunkThoughOnesPromptsAreLonger) {
    in_each_scene([](Scene& scene) {
        if (scene.pool_tokens() >= 16 * scene.options.chunk_size) {
            expect_equal_shares(scene, scene.rows, 0.03, [&](const std::string& tenant) {
                return scene.request(tenant, scene.pool_tokens() / (tenant == "first" ? 6 : 12), 1);
            });
        }
    });
}

TEST_P(Fairness, TenantsShareThePages) {
    in_each_scene([](Scene& scene) {
        expect_equal_shares(scene, scene.pages, 0.1, [&](const char* tenant) {
            return scene.request(tenant, scene.pool_tokens() / 8, scene.pool_tokens() / 8);
        });
    });
}

TEST_P(Fairness, APromptThatATenantsRequestsShareCountsOnce) {
    in_each_scene([](Scene& scene) {
        if (!scene.options.prefix_cache) {
            return;
        }
        // Three of these hold under half of the pool, and would seem to hold three quarters.
        const Request common =
            scene.request("sharer", scene.pool_tokens() / 4, scene.pool_tokens() / 32 + 2);
        scene.add_clients(3, [common] { return Request(common); });
        scene.run(50);
        scene.add_clients(9, [&] { return scene.request("hog", scene.pool_tokens() / 10, 9); });
        scene.run(300);
        EXPECT_LE(scene.longest_gap["sharer"], 2 * (GetParam() - 1));
    });
}

TEST_P(Fairness, AShortRequestIsServedAtOnceBesideOnesThatLeaveASixteenthOfThePool) {
    in_each_scene([](Scene& scene) {
        const int tokens =
            (scene.options.pages - scene.options.pages / 16) * scene.options.page_size;
        scene.add_clients(3, [&] { return scene.request("hog", tokens - 4, 4); });
        for (int round = 0; round < 100; ++round) {
            EXPECT_LE(scene.steps_to_answer(scene.request("modest", 2, 1), 99), 3 * GetParam());
        }
    });
}

INSTANTIATE_TEST_SUITE_P(StepsInFlight, Fairness, testing::Values(1, 2));

}  // namespace
}  // namespace halfbyte
