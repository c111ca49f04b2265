#include "engine/parallel/parallel_executor.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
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
          lanes_(layout.attention_groups()) {}

    /// Returns once the step has been sent.
    void start(int group, const StepPlan& plan) {
        Lock lock(mutex_);
        Lane& lane = lanes_[group];
        lane = {.plan = &plan};
        while (lane.plan != nullptr) {
            if (sending_ || std::ranges::any_of(lanes_, &Lane::is_planning)) {
                changed_.wait(lock);
            } else {
                send_step(lock);
            }
        }
        control_plane_.alarm().throw_if_raised();
    }

    void give_masks(int group, const LateMasks& masks) {
        send({.masks = masks}, first_of(group), layout_.attention_ranks());
        control_plane_.alarm().throw_if_raised();
    }

    StepOutput finish(int group) {
        if (plans_ahead_) {
            send({.finish = true}, first_of(group), layout_.attention_ranks());
        }
        StepOutput output;
        or_raise_alarm([&] {
            output = decode_output(control_plane_.receive(Channel::outputs, first_of(group), 0));
        });
        control_plane_.alarm().throw_if_raised();

        const Lock lock(mutex_);
        expert_load_.resize(std::max(expert_load_.size(), output.expert_load.size()));
        std::ranges::transform(expert_load_, output.expert_load, expert_load_.begin(), std::plus{});
        return output;
    }

    void rest(int group) {
        const Lock lock(mutex_);
        lanes_[group].is_planning = false;
        changed_.notify_all();
    }

    std::optional<std::string> failure() const { return control_plane_.alarm().cause(); }

    std::vector<std::int64_t> expert_load() const {
        const Lock lock(mutex_);
        return expert_load_;
    }

private:
    using Lock = std::unique_lock<std::mutex>;

    struct Lane {
        const StepPlan* plan = nullptr;  // that waits to be sent
        bool is_planning = false;        // it took part in the last step, so the next waits for it
    };

    int first_of(int group) const { return first_rank_ + group * layout_.attention_ranks(); }

    void send_step(Lock& lock) {
        // With one step at a time, the ranks need no second message to finish it.
        Order order = {.finish = !plans_ahead_};
        for (const Lane& lane : lanes_) {
            order.plans.push_back(lane.plan != nullptr ? *lane.plan : StepPlan{});
        }

        sending_ = true;
        lock.unlock();
        send(order, first_rank_, layout_.tp);
        lock.lock();
        sending_ = false;

        for (std::size_t group = 0; group < lanes_.size(); ++group) {
            if (!order.plans[group].entries.empty()) {
                lanes_[group] = {.is_planning = true};
            }
        }
        changed_.notify_all();
    }

    void send(const Order& order, int first, int ranks) {
        or_raise_alarm([&] {
            // Backwards, since the leader's own rank may take this thread's core.
            const std::string message = encode_order(order);
            for (int rank = first + ranks - 1; rank >= first; --rank) {
                control_plane_.send(Channel::plans, 0, rank, message);
            }
        });
    }

    void or_raise_alarm(FunctionRef<void()> action) {
        try {
            action();
        } catch (const std::exception& error) {
            control_plane_.alarm().raise(error.what());
        }
    }

    ControlPlane& control_plane_;
    const Layout layout_;
    const int first_rank_;
    const bool plans_ahead_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<Lane> lanes_;
    bool sending_ = false;
    std::vector<std::int64_t> expert_load_;
};

class ParallelExecutor final : public Executor {
public:
    ParallelExecutor(std::shared_ptr<StepBroadcaster> broadcaster, int group,
                     const ModelRunner& like)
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
    const ModelRunner& like_;
};

}  // namespace

std::vector<std::unique_ptr<Executor>> make_parallel_executors(ControlPlane& control_plane,
                                                               const Layout& layout, int first_rank,
                                                               const ModelRunner& like) {
    const auto broadcaster = std::make_shared<StepBroadcaster>(control_plane, layout, first_rank,
                                                               like.capacity().plans_ahead);
    std::vector<std::unique_ptr<Executor>> executors(layout.attention_groups());
    for (int group = 0; group < layout.attention_groups(); ++group) {
        executors[group] = std::make_unique<ParallelExecutor>(broadcaster, group, like);
    }
    return executors;
}

void follow_leader(ControlPlane& control_plane, int rank, const Shard& shard, ModelRunner& runner,
                   std::chrono::milliseconds longest_wait) {
    std::deque<std::vector<StepPlan>> started;
    for (std::string message;
         !(message = control_plane.receive(Channel::plans, 0, rank)).empty();) {
        const Heartbeat::Step step(control_plane.heartbeat(), rank, longest_wait);
        Order order = decode_order(message);
        if (!order.plans.empty()) {
            runner.start_together(started.emplace_back(std::move(order.plans)));
            if (started.back()[shard.attention_group()].entries.empty()) {
                started.pop_back();
                continue;
            }
        }
        if (!order.masks.empty()) {
            runner.give_masks(order.masks);
        }
        if (order.finish) {
            const StepOutput output = runner.finish();
            started.pop_front();
            if (shard.attention().index == 0) {
                control_plane.send(Channel::outputs, rank, 0, encode_output(output));
            }
        }
    }
}

void dismiss_ranks(ControlPlane& control_plane) {
    for (int rank = 0; rank < control_plane.size(); ++rank) {
        control_plane.send(Channel::plans, 0, rank, "");
    }
}

}  // namespace halfbyte
