#include "toolkit/eval/tasks.h"

#include <fmt/core.h>

#include <cctype>

#include "base/fingerprint.h"
#include "toolkit/eval/answer_key.h"

namespace halfbyte::eval {
namespace {

constexpr int kGpqaMaxTokens = 65'536;
constexpr std::string_view kInstruction =
    "Choose the right option for the question below. Reason step by step, then finish with a line "
    "of the form \"Answer: X\", where X is A, B, C or D.";

Grade grade_letter(std::string letter, const std::string& expected) {
    letter[0] = static_cast<char>(std::toupper(letter[0]));
    return {letter, letter == expected};
}

/// The rule of simple-evals.
Grade first_declared_letter(std::string_view response, const std::string& expected) {
    static const Regex declared(R"((?i)answer[ \t]*:[ \t]*\$?\K[A-D])");
    const std::vector<std::string> letters = find_all(declared, response);
    return letters.empty() ? Grade() : grade_letter(letters.front(), expected);
}

/// The rule of InferenceX.
Grade last_lone_letter(std::string_view response, const std::string& expected) {
    static const Regex lone("(?<![A-Za-z0-9_])[A-D](?![A-Za-z0-9_])");
    const std::vector<std::string> letters = find_all(lone, response);
    return letters.empty() ? Grade() : grade_letter(letters.back(), expected);
}

/// `cells` are the question, the right option and the three wrong ones.
Question make_question(const std::vector<std::string>& cells, int repeat, std::uint64_t seed) {
    std::string whole;
    for (const std::string& cell : cells) {
        whole += cell + "\n";
    }
    Question question = {.id = fingerprint_of(whole), .repeat = repeat};

    std::vector<int> order = {1, 2, 3, 4};
    shuffle(order, question_rng(seed, question));

    question.prompt = fmt::format("{}\n\n{}\n", kInstruction, cells[0]);
    char letter = 'A';
    for (const int cell : order) {
        question.prompt += fmt::format("\n{}) {}", letter, cells[cell]);
        if (cell == 1) {
            question.expected = letter;
        }
        ++letter;
    }
    return question;
}

}  // namespace

Task gpqa_task(const GpqaOptions& options, std::uint64_t seed) {
    std::vector<Record> records = without_summaries(
        read_records(options.data, {"Question", "Correct Answer", "Incorrect Answer 1",
                                    "Incorrect Answer 2", "Incorrect Answer 3"}),
        options.data);
    if (options.limit && *options.limit < std::ssize(records)) {
        records.resize(*options.limit);
    }

    Task task = {
        .name = "gpqa",
        .metrics = {{"strict", first_declared_letter}, {"flexible", last_lone_letter}},
        .default_max_tokens = kGpqaMaxTokens,
        .secret = true,
    };
    for (const Record& record : records) {
        for (int repeat = 0; repeat < options.repeats; ++repeat) {
            task.questions.push_back(make_question(record.values, repeat, seed));
        }
    }
    drop_duplicates(task.questions);
    return task;
}

}  // namespace halfbyte::eval
