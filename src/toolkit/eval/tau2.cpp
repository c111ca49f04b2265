#include "toolkit/eval/task_scores.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/user_files.h"
#include "toolkit/eval/statistics.h"

namespace halfbyte::eval {
namespace {

struct TaskTrials {
    int all = 0;
    int whole = 0;
    int passed = 0;
};

using Trials = std::map<std::string, TaskTrials>;  // by task

constexpr double kRewardTolerance = 1e-6;  // tau2-bench's own

/// Task ids are strings in some files and numbers in others.
std::string as_text(const Json& json) {
    if (json.is_number()) {
        return fmt::format("{}", json.get<double>());
    }
    return json.is_string() ? json.get<std::string>() : "";
}

AnswerFinish finish_of(const Json& simulation, const Json& reward) {
    const std::string reason = as_text(member(simulation, "termination_reason"));
    if (reason == "max_steps" || reason == "timeout" || reason == "context_window_exceeded") {
        return AnswerFinish::truncated;
    }
    const bool broken = reason == "infrastructure_error" || reason == "unexpected_error";
    return broken || reward.is_null() ? AnswerFinish::failed : AnswerFinish::whole;
}

void add_simulation(const Json& simulation, Trials& trials, TaskScores& result) {
    const std::string task = as_text(member(simulation, "task_id"));
    const Json& reward = simulation.contains("reward_info")
                             ? member(member(simulation, "reward_info"), "reward")
                             : member(simulation, "reward");  // as the index has it
    ++result.answers;
    if (task.empty() || !(reward.is_number() || reward.is_null())) {
        fail("{}: simulation {} has {}", result.file, result.answers,
             task.empty() ? "no task_id" : "a reward that is not a number");
    }

    const AnswerFinish finish = finish_of(simulation, reward);
    result.truncated += finish == AnswerFinish::truncated ? 1 : 0;
    result.failed += finish == AnswerFinish::failed ? 1 : 0;
    ++trials[task].all;
    trials[task].whole += finish == AnswerFinish::whole ? 1 : 0;
    if (finish == AnswerFinish::whole && std::abs(reward.get<double>() - 1) <= kRewardTolerance) {
        ++trials[task].passed;
    }
}

Trials read_trials(const Json& json, const std::filesystem::path& path, TaskScores& result) {
    Trials trials;
    const std::filesystem::path folder = path.parent_path() / "simulations";
    const Json& inside = member(json, "simulations");

    if (inside.empty() && std::filesystem::is_directory(folder)) {
        for (const std::filesystem::path& file : json_files_in(folder)) {
            add_simulation(read_user_json(file), trials, result);
        }
    } else {
        for (const Json& simulation : inside.empty() ? member(json, "simulation_index") : inside) {
            add_simulation(simulation, trials, result);
        }
    }
    if (trials.empty()) {
        fail("{}: has no simulations", result.file);
    }
    return trials;
}

/// What is missing may be just the tasks that went wrong.
void check_finished(const Json& json, const TaskScores& result) {
    const Json& trials = member(member(json, "info"), "num_trials");
    const auto tasks = std::max(member(json, "tasks").size(), result.scores.size());
    const double planned = trials.is_number() ? trials.get<double>() * tasks : 0;
    if (result.answers < planned) {
        fail("{}: has only {} of its {} simulations; finish the run", result.file, result.answers,
             planned);
    }
}

}  // namespace

bool is_tau2_result(const Json& json) {
    return json.contains("simulations") ||
           !member(member(json, "info"), "environment_info").is_null();
}

TaskScores parse_tau2_result(const Json& json, const std::filesystem::path& path) {
    const Json& info = member(json, "info");
    TaskScores result = {
        .file = path,
        .task = "tau2",
        .domain = as_text(member(member(info, "environment_info"), "domain_name")),
        .model = as_text(member(member(info, "agent_info"), "llm")),
        .settings = {{"customer", as_text(member(member(info, "user_info"), "llm"))},
                     {"commit", as_text(member(info, "git_commit"))},
                     {"max-steps", as_text(member(info, "max_steps"))}},
    };
    std::erase_if(result.settings, [](const auto& setting) { return setting.second.empty(); });
    if (result.domain.empty()) {
        fail("{}: has no info.environment_info.domain_name", result.file);
    }

    const Trials trials = read_trials(json, path, result);
    int fewest = result.answers;
    for (const auto& [task, tally] : trials) {
        fewest = std::min(fewest, tally.all);
    }
    for (int k = 1; k <= fewest; ++k) {
        result.metrics.push_back(fmt::format("pass^{}", k));
        for (const auto& [task, tally] : trials) {
            result.scores[task].push_back(pass_hat(k, tally.passed, tally.all));
            if (k <= tally.whole) {
                result.whole_scores[task].push_back(pass_hat(k, tally.passed, tally.whole));
            }
        }
    }
    check_finished(json, result);
    return result;
}

}  // namespace halfbyte::eval
