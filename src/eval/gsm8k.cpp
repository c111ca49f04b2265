#include "eval/gsm8k.h"

#include <algorithm>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/user_files.h"

namespace halfbyte::eval {
namespace {

constexpr int kDefaultShots = 5;
constexpr int kCompletionTokens = 256;
constexpr int kChatTokens = 16'384;
constexpr std::string_view kMark = "#### ";
constexpr std::string_view kChatRequest = "\nEnd your answer with #### and the number.";

struct Problem {
    std::string question;
    std::string solution;
    std::string number;
};

std::string plain_number(std::string number) {
    std::erase_if(number, [](char letter) { return letter == ',' || letter == '$'; });
    if (number.ends_with('.')) {
        number.pop_back();
    }
    return number;
}

/// What `text` starts with: perhaps a minus, then at least `least` of these `letters`.
std::string_view leading_number(std::string_view text, std::string_view letters,
                                std::size_t least) {
    const std::size_t sign = text.starts_with('-') ? 1 : 0;
    const std::size_t end = std::min(text.find_first_not_of(letters, sign), text.size());
    return text.substr(0, end - sign >= least ? end : 0);
}

Grade grade_number(std::string_view number, const std::string& expected) {
    if (number.empty()) {
        return {};
    }
    return {std::string(number), plain_number(std::string(number)) == expected};
}

Grade first_marked_number(std::string_view response, const std::string& expected) {
    std::string_view number;
    while (number.empty() && response.find(kMark) != std::string_view::npos) {
        response.remove_prefix(response.find(kMark) + kMark.size());
        number = leading_number(response, "0123456789.,", 1);
    }
    return grade_number(number, expected);
}

Grade last_number(std::string_view response, const std::string& expected) {
    std::string_view last;
    while (!response.empty()) {
        std::string_view number = leading_number(response, "0123456789.,$", 2);
        if (number.empty()) {
            number = leading_number(response, "0123456789", 1);
        }
        last = number.empty() ? last : number;
        response.remove_prefix(std::max<std::size_t>(number.size(), 1));
    }
    return grade_number(last, expected);
}

std::vector<Problem> read_problems(const std::string& path) {
    std::vector<Problem> problems;
    for (const Record& record : read_records(path, {"question", "answer"})) {
        const std::string& answer = record.values[1];
        const std::size_t mark = answer.rfind("####");
        const bool bare = mark == std::string::npos;
        const std::string number =
            plain_number(std::string(trimmed(answer.substr(bare ? 0 : mark + 4))));

        if (leading_number(number, "0123456789.", 1) != number ||
            std::ranges::none_of(number, is_ascii_digit)) {
            fail("{}: the answer at line {} must be a number, or end with #### and a number", path,
                 record.line);
        }
        problems.push_back({record.values[0], bare ? std::string(kMark) + answer : answer, number});
    }
    return problems;
}

std::string take_examples(const Gsm8kOptions& options, int shots, std::vector<Problem>& problems) {
    std::vector<Problem> examples;
    if (!options.shots_file.empty()) {
        examples = read_problems(options.shots_file);
        if (std::ssize(examples) < shots) {
            fail("{}: has {} examples, but --shots is {}", options.shots_file, examples.size(),
                 shots);
        }
        examples.resize(shots);
    } else if (shots > 0) {
        if (std::ssize(problems) <= shots) {
            fail(
                "{}: has {} questions, too few to spare {} as examples; give --shots-file or "
                "lower --shots",
                options.data, problems.size(), shots);
        }
        log_info("With no --shots-file, the last {} questions are the examples, and are not asked",
                 shots);
        examples.assign(problems.end() - shots, problems.end());
        problems.resize(problems.size() - shots);
    }

    std::string text;
    for (const Problem& example : examples) {
        text += fmt::format("Question: {}\nAnswer: {}\n\n", example.question, example.solution);
        const auto given_away = std::erase_if(
            problems, [&](const Problem& problem) { return problem.question == example.question; });
        if (given_away > 0) {
            log_warning("A question is among the examples too, so it is not asked");
        }
    }
    if (problems.empty()) {
        fail("{}: every question is among the examples", options.data);
    }
    return text;
}

std::string make_prompt(const std::string& examples, const std::string& question, bool chat) {
    if (!chat) {
        return examples + "Question: " + question + "\nAnswer:";
    }
    return (examples.empty() ? "" : examples + "Question: ") + question + std::string(kChatRequest);
}

}  // namespace

Task gsm8k_task(const Gsm8kOptions& options) {
    const int shots = options.shots.value_or(options.chat ? 0 : kDefaultShots);
    std::vector<Problem> problems = read_problems(options.data);
    const std::string examples = take_examples(options, shots, problems);
    if (options.limit && *options.limit < std::ssize(problems)) {
        problems.resize(*options.limit);
    }

    Task task = {
        .name = "gsm8k",
        .settings = {{"chat", options.chat ? "yes" : "no"}, {"shots", std::to_string(shots)}},
        .metrics = {{"strict", first_marked_number}, {"flexible", last_number}},
        .chat = options.chat,
        .default_max_tokens = options.chat ? kChatTokens : kCompletionTokens,
    };
    if (shots > 0) {
        task.settings["examples"] = fingerprint_of(examples);
    }
    if (!options.chat) {
        task.stop = {"Question:", "</s>", "<|im_end|>"};
    }
    for (const Problem& problem : problems) {
        for (int repeat = 0; repeat < options.repeats; ++repeat) {
            task.questions.push_back({
                .id = fingerprint_of(problem.question + "\n" + problem.number),
                .repeat = repeat,
                .prompt = make_prompt(examples, problem.question, options.chat),
                .expected = problem.number,
            });
        }
    }
    drop_duplicates(task.questions);
    return task;
}

}  // namespace halfbyte::eval
