#include "engine/parallel/parallel_executor.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/parallel/step_codec.h"

namespace halfbyte {
namespace {

/// Joins the plans of several engines' threads into one step. Whichever comes last sends it.
class StepBroadcaster {
public:
    StepBroadcaster(ControlPlane& control_plane, const Layout& layout, int first_rank,
                    bool plans_ahead)
        : control_plane_(control_plane),
          layout_(layout),
          first_rank_(first_rank),
          plans_ahead_(plans_ahead),
          groups_(layout.attention_groups()) {}

    /// Returns once the step has been sent.
    void start(int group, const StepPlan& plan) {
        Lock lock(mutex_);
        AttentionGroup& own = groups_[group];
        own = {.plan = &plan};
        while (own.plan != nullptr) {
            if (sending_ || std::ranges::any_of(groups_, &AttentionGroup::is_planning)) {
                changed_.wait(lock);
            } else {
                send_step(lock);
            }
        }
        control_plane_.abort_flag().throw_if_raised();
    }

    void give_masks(int group, const LateMasks& masks) {
        send({.masks = masks}, first_of(group), layout_.attention_ranks());
        control_plane_.abort_flag().throw_if_raised();
    }

    StepOutput finish(int group) {
        if (plans_ahead_) {
            send({.finish = true}, first_of(group), layout_.attention_ranks());
        }
        StepOutput output;
        or_abort([&] {
            output = decode_output(control_plane_.receive(Channel::outputs, first_of(group), 0));
        });
        control_plane_.abort_flag().throw_if_raised();

        const Lock lock(mutex_);
        expert_load_.resize(std::max(expert_load_.size(), output.expert_load.size()));
        std::ranges::transform(expert_load_, output.expert_load, expert_load_.begin(), std::plus{});
        return output;
    }

    void rest(int group) {
        const Lock lock(mutex_);
        groups_[group].is_planning = false;
        changed_.notify_all();
    }

    std::optional<std::string> failure() const { return control_plane_.abort_flag().cause(); }

    std::vector<std::int64_t> expert_load() const {
        const Lock lock(mutex_);
        return expert_load_;
    }

private:
    using Lock = std::unique_lock<std::mutex>;

    struct AttentionGroup {
        const StepPlan* plan = nullptr;  // that waits to be sent
        bool is_planning = false;        // it took part in the last step, so the next waits for it
    };

    int first_of(int group) const { return first_rank_ + group * layout_.attention_ranks(); }

    void send_step(Lock& lock) {
        // With one step at a time, the ranks need no second message to finish it.
        WorkerCommand command = {.finish = !plans_ahead_};
        for (const AttentionGroup& group : groups_) {
            command.plans.push_back(group.plan != nullptr ? *group.plan : StepPlan{});
        }

        sending_ = true;
        lock.unlock();
        send(command, first_rank_, layout_.tp);
        lock.lock();
        sending_ = false;

        for (std::size_t group = 0; group < groups_.size(); ++group) {
            if (!command.plans[group].entries.empty()) {
                groups_[group] = {.is_planning = true};
            }
        }
        changed_.notify_all();
    }

    void send(const WorkerCommand& command, int first, int ranks) {
        or_abort([&] {
            // Backwards, since the leader's own rank may take this thread's core.
            const std::string message = encode_command(command);
            for (int rank = first + ranks - 1; rank >= first; --rank) {
                control_plane_.send(Channel::plans, 0, rank, message);
            }
        });
    }

    void or_abort(FunctionRef<void()> action) {
        try {
            action();
        } catch (const std::exception& error) {
            control_plane_.abort_flag().raise(error.what());
        }
    }

    ControlPlane& control_plane_;
    const Layout layout_;
    const int first_rank_;
    const bool plans_ahead_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<AttentionGroup> groups_;
    bool sending_ = false;
    std::vector<std::int64_t> expert_load_;
};

class ParallelExecutor final : public Executor {
public:
    ParallelExecutor(std::shared_ptr<StepBroadcaster> broadcaster, int group, const Executor& like)
        : broadcaster_(std::move(broadcaster)), group_(group), like_(like) {}

    Capacity capacity() const override { return like_.capacity(); }
    void start(const StepPlan& plan) override { broadcaster_->start(group_, plan); }
    void give_masks(const LateMasks& masks) override { broadcaster_->give_masks(group_, masks); }
    StepOutput finish() override { return broadcaster_->finish(group_); }
    void rest() override { broadcaster_->rest(group_); }
    std::optional<std::string> failure() const override { return broadcaster_->failure(); }

    std::vector<std::int64_t> expert_load() const override {
        return group_ == 0 ? broadcaster_->expert_load() : std::vector<std::int64_t>{};
    }

    int untuned_shapes() const override { return like_.untuned_shapes(); }

private:
    std::shared_ptr<StepBroadcaster> broadcaster_;
    int group_;
    const Executor& like_;
};

}  // namespace

std::vector<std::unique_ptr<Executor>> make_parallel_executors(ControlPlane& control_plane,
                                                               const Layout& layout, int first_rank,
                                                               const Executor& like) {
    const auto broadcaster = std::make_shared<StepBroadcaster>(control_plane, layout, first_rank,
                                                               like.capacity().plans_ahead);
    std::vector<std::unique_ptr<Executor>> executors(layout.attention_groups());
    for (int group = 0; group < layout.attention_groups(); ++group) {
        executors[group] = std::make_unique<ParallelExecutor>(broadcaster, group, like);
    }
    return executors;
}

}  // namespace halfbyte
