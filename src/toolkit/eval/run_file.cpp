#include "toolkit/eval/run_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/json_text.h"
#include "base/parse_json.h"
#include "base/user_files.h"

namespace halfbyte::eval {
namespace {

// In the order of `AnswerFinish`.
constexpr std::array<std::string_view, 3> kFinishNames = {"whole", "truncated", "failed"};

Json heading_json(const TaskRun& run) {
    Json json = new_task_result(run.task);
    json["model"] = run.model;
    json["system"] = run.system;
    json["settings"] = run.settings;
    json["metrics"] = run.metrics;
    return json;
}

Json summary_json(const TaskRun& run) {
    const Scores scores = score_questions(run);
    Json json;
    json["questions"] = scores.size();
    json["answers"] = run.answers.size();
    json["truncated"] = run.count(AnswerFinish::truncated);
    json["failed"] = run.count(AnswerFinish::failed);
    for (std::size_t metric = 0; metric < run.metrics.size(); ++metric) {
        json["accuracy"][run.metrics[metric]] = accuracy(scores, metric);
    }
    for (const auto& [placement, tally] : tally_placements(run)) {
        json["placements"].push_back({{"length", placement.length},
                                      {"depth", placement.depth},
                                      {"correct", tally.correct},
                                      {"answers", tally.answers}});
    }
    return json;
}

Json answer_json(const TaskRun& run, const GradedAnswer& answer) {
    Json json;
    json["question"] = answer.question;
    json["repeat"] = answer.repeat;
    if (answer.placement) {
        json["length"] = answer.placement->length;
        json["depth"] = answer.placement->depth;
    }
    json["finish"] = kFinishNames[static_cast<int>(answer.finish)];
    json["expected"] = answer.expected;
    for (std::size_t metric = 0; metric < run.metrics.size(); ++metric) {
        const Grade& grade = answer.grades[metric];
        json["extracted"][run.metrics[metric]] = or_null(grade.extracted);
        json["correct"][run.metrics[metric]] = grade.correct;
    }
    json["prompt_tokens"] = answer.prompt_tokens;
    json["completion_tokens"] = answer.completion_tokens;
    if (!answer.error.empty()) {
        json["error"] = answer.error;
    }
    if (!answer.response.empty()) {
        json["response"] = answer.response;
    }
    return json;
}

GradedAnswer parse_answer(const Json& json, const std::vector<std::string>& metrics) {
    GradedAnswer answer = {
        .question = field<std::string>(json, "question"),
        .repeat = field<int>(json, "repeat"),
        .expected = field<std::string>(json, "expected"),
        .prompt_tokens = field<int>(json, "prompt_tokens"),
        .completion_tokens = field<int>(json, "completion_tokens"),
        .error = field_or<std::string>(json, "error"),
        .response = field_or<std::string>(json, "response"),
    };
    if (json.contains("length")) {
        answer.placement = Placement{field<int>(json, "length"), field<int>(json, "depth")};
    }
    const auto finish = std::ranges::find(kFinishNames, field<std::string>(json, "finish"));
    if (finish == kFinishNames.end()) {
        fail("\"finish\" is not whole, truncated or failed");
    }
    answer.finish = static_cast<AnswerFinish>(finish - kFinishNames.begin());

    const Json extracted = field<Json>(json, "extracted");
    const Json correct = field<Json>(json, "correct");
    for (const std::string& metric : metrics) {
        Grade& grade = answer.grades.emplace_back();
        grade.correct = field<bool>(correct, metric) && answer.finish == AnswerFinish::whole;
        grade.extracted = nullable_field<std::string>(extracted, metric);
    }
    return answer;
}

TaskRun parse_heading(const Json& json, const std::filesystem::path& path) {
    const std::string task = task_of(json, path);
    try {
        TaskRun run = {
            .task = task,
            .model = field<std::string>(json, "model"),
            .system = field<Settings>(json, "system"),
            .settings = field<Settings>(json, "settings"),
            .metrics = field<std::vector<std::string>>(json, "metrics"),
        };
        if (run.metrics.empty()) {
            fail("\"metrics\" is empty");
        }
        return run;
    } catch (const Error& error) {
        fail("{}: is not a whole result: {}", path.string(), error.what());
    }
}

}  // namespace

void write_run(const std::filesystem::path& path, const TaskRun& run) {
    Json json = heading_json(run);
    json["summary"] = summary_json(run);
    for (const GradedAnswer& answer : run.answers) {
        json["answers"].push_back(answer_json(run, answer));
    }
    write_json_file(path, json);
}

TaskRun parse_run(const Json& json, const std::filesystem::path& path) {
    TaskRun run = parse_heading(json, path);
    if (!json.contains("answers") || !json["answers"].is_array() || json["answers"].empty()) {
        fail("{}: has no \"answers\"; if its run was stopped, finish it first", path.string());
    }
    std::set<std::pair<std::string, int>> seen;
    try {
        for (const Json& entry : json["answers"]) {
            GradedAnswer answer = parse_answer(entry, run.metrics);
            if (!seen.emplace(answer.question, answer.repeat).second) {
                fail("an earlier one has the same question and repeat");
            }
            run.answers.push_back(std::move(answer));
        }
    } catch (const Error& error) {
        fail("{}: answer {}: {}", path.string(), run.answers.size() + 1, error.what());
    }
    return run;
}

TaskRun read_run(const std::filesystem::path& path) {
    return parse_run(read_user_json(path), path);
}

std::string journal_heading(const TaskRun& run) {
    return to_text(heading_json(run)) + "\n";
}

std::string journal_entry(const TaskRun& run, const GradedAnswer& answer) {
    return to_text(answer_json(run, answer)) + "\n";
}

std::optional<TaskRun> parse_journal(std::string_view text, const std::filesystem::path& path) {
    std::optional<TaskRun> run;
    for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
        const Json json = try_parse_json(text.substr(0, end)).value_or(nullptr);
        text.remove_prefix(end + 1);
        if (!run) {
            run = parse_heading(json, path);
        } else if (json.is_object()) {
            run->answers.push_back(
                naming_file(path, [&] { return parse_answer(json, run->metrics); }));
        }
    }
    return run;
}

}  // namespace halfbyte::eval
