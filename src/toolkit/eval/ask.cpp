#include "toolkit/eval/ask.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"

namespace halfbyte::eval {
namespace {

using Key = std::pair<std::string, int>;

constexpr int kFailuresBeforeCheck = 8;
constexpr int kTemplateTokens = 512;
constexpr std::size_t kQuoteBytes = 12;

Key key_of(const GradedAnswer& answer) {
    return {answer.question, answer.repeat};
}

/// Servers refuse a limit that passes the end of the context, and a chat with none stops there.
std::optional<int> default_limit(const Task& task, const Question& question,
                                 std::optional<int> context) {
    const std::int64_t most_prompt_tokens =
        kTemplateTokens +
        (question.placement ? question.placement->length : std::ssize(question.prompt));
    if (task.chat && context && most_prompt_tokens + task.default_max_tokens > *context) {
        return std::nullopt;
    }
    return task.default_max_tokens;
}

Query make_query(const Task& task, const Question& question, Decoding decoding,
                 std::optional<int> context) {
    if (!decoding.max_tokens) {
        decoding.max_tokens = default_limit(task, question, context);
    }
    decoding.seed =
        question_rng(decoding.seed, question).bits(0) >> 33;  // some servers take 31 bits
    return {question.prompt, task.chat, task.stop, std::move(decoding)};
}

bool quotes(std::string_view text, const std::string& prompt) {
    for (std::size_t at = 0; at + kQuoteBytes <= text.size(); ++at) {
        if (prompt.find(text.substr(at, kQuoteBytes)) != std::string::npos) {
            return true;
        }
    }
    return false;
}

void grade(const Task& task, const std::string& text, GradedAnswer& answer) {
    answer.grades.clear();
    for (const Metric& metric : task.metrics) {
        Grade grade = metric.grade(text, answer.expected);
        grade.correct = grade.correct && answer.finish == AnswerFinish::whole;
        answer.grades.push_back(std::move(grade));
    }
}

GradedAnswer grade_response(const Task& task, const Question& question, const Response& response) {
    GradedAnswer answer = {
        .question = question.id,
        .repeat = question.repeat,
        .placement = question.placement,
        .expected = question.expected,
        .finish = response.truncated ? AnswerFinish::truncated : AnswerFinish::whole,
        .prompt_tokens = response.prompt_tokens,
        .completion_tokens = response.completion_tokens,
        .error = response.failure,
        .response = task.secret ? "" : response.text,
    };
    if (!response.failure.empty()) {
        answer.finish = AnswerFinish::failed;
    }
    if (!response.detail.empty() && !(task.secret && quotes(response.detail, question.prompt))) {
        answer.error += ": " + response.detail;
    }
    grade(task, response.text, answer);
    return answer;
}

/// Stored answers may have been named and graded by another release.
void bring_up_to_date(const Task& task, std::vector<GradedAnswer>& answers) {
    std::map<std::string, std::string> expected;
    for (const Question& question : task.questions) {
        expected[question.id] = question.expected;
    }
    for (GradedAnswer& answer : answers) {
        if (!expected.contains(answer.question) && task.renamed.contains(answer.question)) {
            answer.question = task.renamed.at(answer.question);
        }
        if (expected.contains(answer.question) && !task.secret) {
            answer.expected = expected.at(answer.question);
            grade(task, answer.response, answer);
        }
    }
    std::erase_if(answers, [](const GradedAnswer& answer) { return answer.question.empty(); });
}

std::vector<const Question*> unanswered(const Task& task, const TaskRun& run) {
    std::set<Key> answered;
    for (const GradedAnswer& answer : run.answers) {
        answered.insert(key_of(answer));
    }
    std::vector<const Question*> open;
    for (const Question& question : task.questions) {
        if (answered.erase({question.id, question.repeat}) == 0) {
            open.push_back(&question);
        }
    }
    if (!answered.empty()) {
        fail(
            "the output file has {} answers that this run does not ask for; choose another "
            "--output-file, or add --restart",
            answered.size());
    }
    if (!run.answers.empty()) {
        log_warning("{} of {} answers are taken from the output file; --restart asks them again",
                    run.answers.size(), task.questions.size());
    }
    return open;
}

void put_in_order(const Task& task, TaskRun& run) {
    std::map<Key, GradedAnswer> answers;
    for (GradedAnswer& answer : run.answers) {
        const Key key = key_of(answer);
        answers[key] = std::move(answer);
    }
    run.answers.clear();
    for (const Question& question : task.questions) {
        run.answers.push_back(std::move(answers.at({question.id, question.repeat})));
    }
}

}  // namespace

TaskRun new_run(const Task& task, const Decoding& decoding) {
    TaskRun run = {.task = task.name, .settings = task.settings};
    for (const Metric& metric : task.metrics) {
        run.metrics.push_back(metric.name);
    }
    Settings& settings = run.settings;
    settings["temperature"] = fmt::format("{}", decoding.temperature);
    settings["max-tokens"] = std::to_string(decoding.max_tokens.value_or(task.default_max_tokens));
    settings["seed"] = std::to_string(decoding.seed);
    if (decoding.top_p) {
        settings["top-p"] = fmt::format("{}", *decoding.top_p);
    }
    if (!decoding.extra_body.empty()) {
        settings["extra-body"] = decoding.extra_body;
    }
    return run;
}

void ask_questions(const Task& task, const Decoding& decoding, int concurrency, Endpoint& endpoint,
                   TaskRun& run, FunctionRef<void(const GradedAnswer&)> on_answer) {
    bring_up_to_date(task, run.answers);
    const std::vector<const Question*> open = unanswered(task, run);
    Progress progress(task.name, task.questions.size(), "answers");
    progress.skip(std::ssize(run.answers));

    int failures_in_a_row = 0;
    const auto take = [&](const Question& question, const Response& response) {
        GradedAnswer answer = grade_response(task, question, response);
        failures_in_a_row = answer.finish == AnswerFinish::failed ? failures_in_a_row + 1 : 0;
        on_answer(answer);
        run.answers.push_back(std::move(answer));
        progress.add(1);
    };

    ApiClient& client = endpoint.client();
    for (auto next = open.begin(); next != open.end() || client.open_requests() > 0;) {
        while (next != open.end() && client.open_requests() < concurrency) {
            const Question& question = **next++;
            endpoint.send(make_query(task, question, decoding, endpoint.context_length()),
                          [&](const Response& response) { take(question, response); });
        }
        client.poll();

        // A server that has died must not be scored as a model that knows nothing.
        const bool last = next == open.end() && client.open_requests() == 0;
        if (failures_in_a_row >= (last ? 1 : kFailuresBeforeCheck)) {
            endpoint.check_alive();
            failures_in_a_row = 0;
        }
    }

    put_in_order(task, run);
    if (run.count(AnswerFinish::failed) == std::ssize(run.answers)) {
        fail("every request failed; the first: {}", run.answers.front().error);
    }
}

}  // namespace halfbyte::eval
