#include "engine/team.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/step_codec.h"

namespace halfbyte {
namespace {

/// Joins the plans of several engines' threads into one step. Whichever comes last sends it.
class Team {
public:
    Team(World& world, const Layout& layout, int first_rank)
        : world_(world),
          layout_(layout),
          first_rank_(first_rank),
          lanes_(layout.attention_groups()) {}

    Outcome run(int group, const Plan& plan) {
        Lock lock(mutex_);
        Lane& lane = lanes_[group];
        lane = {.plan = plan};
        while (!lane.outcome) {
            world_.alarm().throw_if_raised();
            if (stepping_ || std::ranges::any_of(lanes_, &Lane::is_planning)) {
                changed_.wait(lock);
            } else {
                step(lock);
            }
        }
        return *std::exchange(lane.outcome, std::nullopt);
    }

    void rest(int group) {
        const Lock lock(mutex_);
        lanes_[group].is_planning = false;
        changed_.notify_all();
    }

    std::optional<std::string> failure() const { return world_.alarm().cause(); }

    std::vector<std::int64_t> expert_load() const {
        const Lock lock(mutex_);
        return expert_load_;
    }

private:
    using Lock = std::unique_lock<std::mutex>;

    struct Lane {
        std::optional<Plan> plan;
        std::optional<Outcome> outcome;
        bool is_planning = false;  // it took part in the last step, so the next waits for it
    };

    void step(Lock& lock) {
        std::vector<Plan> plans;
        plans.reserve(lanes_.size());
        for (Lane& lane : lanes_) {
            plans.push_back(std::exchange(lane.plan, std::nullopt).value_or(Plan{}));
        }

        stepping_ = true;
        lock.unlock();
        std::vector<Outcome> outcomes = ask_ranks(plans);
        lock.lock();
        stepping_ = false;

        for (std::size_t group = 0; group < outcomes.size(); ++group) {
            add_expert_load(outcomes[group].expert_load);
            if (!plans[group].entries.empty()) {
                lanes_[group] = {.outcome = std::move(outcomes[group]), .is_planning = true};
            }
        }
        changed_.notify_all();
    }

    /// Nothing if it has raised the alarm.
    std::vector<Outcome> ask_ranks(const std::vector<Plan>& plans) {
        const int end = first_rank_ + layout_.tp;
        try {
            // Backwards, since the leader's own rank may take this thread's core.
            const std::string message = encode_plans(plans);
            for (int rank = end - 1; rank >= first_rank_; --rank) {
                world_.send(Channel::plans, 0, rank, message);
            }
            std::vector<Outcome> outcomes;
            for (int rank = first_rank_; rank < end; rank += layout_.attention_ranks()) {
                outcomes.push_back(decode_outcome(world_.receive(Channel::outcomes, rank, 0)));
            }
            return outcomes;
        } catch (const std::exception& error) {
            world_.alarm().raise(error.what());
            return {};
        }
    }

    void add_expert_load(const std::vector<std::int32_t>& load) {
        expert_load_.resize(std::max(expert_load_.size(), load.size()));
        std::ranges::transform(expert_load_, load, expert_load_.begin(), std::plus{});
    }

    World& world_;
    const Layout layout_;
    const int first_rank_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<Lane> lanes_;
    bool stepping_ = false;
    std::vector<std::int64_t> expert_load_;
};

class TeamExecutor final : public Executor {
public:
    TeamExecutor(std::shared_ptr<Team> team, int group, const Rank& like)
        : team_(std::move(team)), group_(group), like_(like) {}

    Capacity capacity() const override { return like_.capacity(); }
    Outcome run(const Plan& plan) override { return team_->run(group_, plan); }
    void rest() override { team_->rest(group_); }
    std::optional<std::string> failure() const override { return team_->failure(); }

    std::vector<std::int64_t> expert_load() const override {
        return group_ == 0 ? team_->expert_load() : std::vector<std::int64_t>{};
    }

    int untuned_shapes() const override { return like_.untuned_shapes(); }

private:
    std::shared_ptr<Team> team_;
    int group_;
    const Rank& like_;
};

}  // namespace

std::vector<std::unique_ptr<Executor>> lead_team(World& world, const Layout& layout, int first_rank,
                                                 const Rank& like) {
    const auto team = std::make_shared<Team>(world, layout, first_rank);
    std::vector<std::unique_ptr<Executor>> executors(layout.attention_groups());
    for (int group = 0; group < layout.attention_groups(); ++group) {
        executors[group] = std::make_unique<TeamExecutor>(team, group, like);
    }
    return executors;
}

void follow_leader(World& world, int rank, const Shard& shard, Rank& model) {
    for (std::string message; !(message = world.receive(Channel::plans, 0, rank)).empty();) {
        const Pulse::Step step(world.pulse(), rank);
        const Outcome outcome = model.run_together(decode_plans(message));
        if (shard.attention().index == 0) {
            world.send(Channel::outcomes, rank, 0, encode_outcome(outcome));
        }
    }
}

void dismiss_ranks(World& world) {
    for (int rank = 0; rank < world.size(); ++rank) {
        world.send(Channel::plans, 0, rank, "");
    }
}

}  // namespace halfbyte
