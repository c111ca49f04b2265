#include "engine/parallel/parallel_executor.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/parallel/step_codec.h"

namespace halfbyte {
namespace {

struct AttentionGroup {
    const StepPlan* plan = nullptr;  // that waits to be sent
    bool is_planning = false;        // it took part in the last step, so the next waits for it
};

/// Where the plans of several engines' threads join into one step. Whichever comes last sends it.
struct JointStep {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<AttentionGroup> groups;
    bool sending = false;
    std::vector<std::int64_t> expert_load;  // of all steps so far
};

class ParallelExecutor final : public Executor {
public:
    ParallelExecutor(ControlPlane& control_plane, const Layout& layout, int first_rank, int group,
                     std::shared_ptr<JointStep> joint, const Executor& like)
        : control_plane_(control_plane),
          layout_(layout),
          first_rank_(first_rank),
          group_(group),
          joint_(std::move(joint)),
          like_(like) {}

    Capacity capacity() const override { return like_.capacity(); }
    int untuned_shapes() const override { return like_.untuned_shapes(); }
    std::optional<std::string> failure() const override {
        return control_plane_.abort_flag().cause();
    }

    /// Returns once the step has been sent.
    void start(const StepPlan& plan) override {
        Lock lock(joint_->mutex);
        AttentionGroup& own = joint_->groups[group_];
        own = {.plan = &plan};
        while (own.plan != nullptr) {
            if (joint_->sending ||
                std::ranges::any_of(joint_->groups, &AttentionGroup::is_planning)) {
                joint_->changed.wait(lock);
            } else {
                send_step(*joint_, lock);
            }
        }
        control_plane_.abort_flag().throw_if_raised();
    }

    void give_masks(const LateMasks& masks) override {
        send({.masks = masks}, first_in_group(), layout_.attention_ranks());
        control_plane_.abort_flag().throw_if_raised();
    }

    StepOutput finish() override {
        if (capacity().plans_ahead) {
            send({.finish = true}, first_in_group(), layout_.attention_ranks());
        }
        StepOutput output;
        or_abort([&] {
            output = decode_output(control_plane_.receive(Channel::outputs, first_in_group(), 0));
        });
        control_plane_.abort_flag().throw_if_raised();

        const Lock lock(joint_->mutex);
        std::vector<std::int64_t>& total = joint_->expert_load;
        total.resize(std::max(total.size(), output.expert_load.size()));
        std::ranges::transform(total, output.expert_load, total.begin(), std::plus{});
        return output;
    }

    void rest() override {
        const Lock lock(joint_->mutex);
        joint_->groups[group_].is_planning = false;
        joint_->changed.notify_all();
    }

    std::vector<std::int64_t> expert_load() const override {
        const Lock lock(joint_->mutex);
        return group_ == 0 ? joint_->expert_load : std::vector<std::int64_t>{};
    }

private:
    using Lock = std::unique_lock<std::mutex>;

    int first_in_group() const { return first_rank_ + group_ * layout_.attention_ranks(); }

    void send_step(JointStep& joint, Lock& lock) {
        // With one step at a time, the ranks need no second message to finish it.
        WorkerCommand command = {.finish = !capacity().plans_ahead};
        for (const AttentionGroup& group : joint.groups) {
            command.plans.push_back(group.plan != nullptr ? *group.plan : StepPlan{});
        }

        joint.sending = true;
        lock.unlock();
        send(command, first_rank_, layout_.tp);
        lock.lock();
        joint.sending = false;

        for (std::size_t group = 0; group < joint.groups.size(); ++group) {
            if (!command.plans[group].entries.empty()) {
                joint.groups[group] = {.is_planning = true};
            }
        }
        joint.changed.notify_all();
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
    const int group_;
    const std::shared_ptr<JointStep> joint_;
    const Executor& like_;
};

}  // namespace

std::vector<std::unique_ptr<Executor>> make_parallel_executors(ControlPlane& control_plane,
                                                               const Layout& layout, int first_rank,
                                                               const Executor& like) {
    const auto joint = std::make_shared<JointStep>();
    joint->groups.resize(layout.attention_groups());

    std::vector<std::unique_ptr<Executor>> executors(layout.attention_groups());
    for (int group = 0; group < layout.attention_groups(); ++group) {
        executors[group] = std::make_unique<ParallelExecutor>(control_plane, layout, first_rank,
                                                              group, joint, like);
    }
    return executors;
}

}  // namespace halfbyte
