#include "toolkit/eval/tasks.h"

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/user_files.h"
#include "toolkit/common/records.h"
#include "toolkit/eval/answer_key.h"

namespace halfbyte::eval {
namespace {

constexpr int kDefaultShots = 5;
constexpr int kCompletionTokens = 256;
constexpr int kChatTokens = 16'384;
constexpr std::string_view kChatRequest = "\nEnd your answer with #### and the number.";

struct Problem {
    std::string question;
    std::string solution;
    std::string number;

    std::string id() const { return fingerprint_of(question + "\n" + *shortest_number(number)); }
};

std::string plain_number(std::string number) {
    std::erase_if(number, [](char letter) { return letter == ',' || letter == '$'; });
    if (number.ends_with('.')) {
        number.pop_back();
    }
    return number;
}

Grade grade_number(const std::string& number, const std::string& expected) {
    // The harness compares texts. A key with decimals would then hold the model to their count.
    const std::string plain = plain_number(number);
    const bool by_value = expected.find('.') != std::string::npos;
    return {number,
            by_value ? shortest_number(plain) == shortest_number(expected) : plain == expected};
}

Grade first_marked_number(std::string_view response, const std::string& expected) {
    static const Regex marked(R"(#### \K-?[0-9.,]+)");
    const std::vector<std::string> numbers = find_all(marked, response);
    return numbers.empty() ? Grade() : grade_number(numbers.front(), expected);
}

Grade last_number(std::string_view response, const std::string& expected) {
    static const Regex number("-?[$0-9.,]{2,}|-?[0-9]+");
    const std::vector<std::string> numbers = find_all(number, response);
    return numbers.empty() ? Grade() : grade_number(numbers.back(), expected);
}

NumberCell number_cell(const Record& record, bool in_json) {
    const std::string_view answer = record.values[1];
    const std::size_t mark = answer.rfind("####");
    if (mark == std::string_view::npos) {
        return {record.line, answer, !in_json};
    }
    return {record.line, trimmed(answer.substr(mark + 4))};
}

/// As an example, it must teach the model a spelling that is graded as right.
std::string solution_of(const std::string& answer, std::string_view cell,
                        const std::string& number) {
    const std::string shortest = *shortest_number(number);
    const bool as_written = !cell.starts_with('$') && plain_number(std::string(cell)) == shortest;
    const std::string working = answer.substr(0, answer.size() - cell.size());
    return (working.empty() ? "#### " : working) + (as_written ? std::string(cell) : shortest);
}

std::vector<Record> read_rows(const std::string& path) {
    return read_records(path, {"question", "answer"});
}

std::vector<Problem> problems_in(const std::vector<Record>& rows, const std::string& path) {
    const std::vector<Record> records = without_summaries(rows, path);
    std::vector<NumberCell> cells;
    cells.reserve(records.size());
    for (const Record& record : records) {
        cells.push_back(number_cell(record, has_json_extension(path)));
    }
    const std::vector<std::string> numbers =
        naming_file(path, [&] { return read_number_cells(cells); });

    std::vector<Problem> problems;
    for (std::size_t i = 0; i < records.size(); ++i) {
        const std::vector<std::string>& values = records[i].values;
        problems.push_back(
            {values[0], solution_of(values[1], cells[i].text, numbers[i]), numbers[i]});
    }
    return problems;
}

/// Release 0.1.0 asked every row, and took its number as it was spelled.
std::map<std::string, std::string> renamed_since_release(const std::vector<Record>& rows,
                                                         const std::vector<Problem>& problems) {
    std::map<std::string, std::string> renamed;
    auto problem = problems.begin();
    for (const Record& row : rows) {
        const bool is_asked = problem != problems.end() && problem->question == row.values[0];
        const std::string now = is_asked ? (problem++)->id() : "";
        const std::string number(trimmed(number_cell(row, false).text));
        if (const std::string then = fingerprint_of(row.values[0] + "\n" + plain_number(number));
            then != now) {
            renamed[then] = now;
        }
    }
    return renamed;
}

std::string take_examples(const Gsm8kOptions& options, int shots, std::vector<Problem>& problems) {
    std::vector<Problem> examples;
    if (!options.shots_file.empty()) {
        examples = problems_in(read_rows(options.shots_file), options.shots_file);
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
    const std::vector<Record> rows = read_rows(options.data);
    std::vector<Problem> problems = problems_in(rows, options.data);
    std::map<std::string, std::string> renamed = renamed_since_release(rows, problems);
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
        .renamed = std::move(renamed),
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
                .id = problem.id(),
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
