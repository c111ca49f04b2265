#include "toolkit/eval/gpqa.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/fingerprint.h"
#include "base/strings.h"
#include "toolkit/eval/answer_key.h"

namespace halfbyte::eval {
namespace {

constexpr int kGpqaMaxTokens = 65'536;
constexpr std::string_view kInstruction =
    "Choose the right option for the question below. Reason step by step, then finish with a line "
    "of the form \"Answer: X\", where X is A, B, C or D.";

bool is_option(char letter) {
    return letter >= 'A' && letter <= 'D';
}

Grade grade_letter(char letter, const std::string& expected) {
    return {std::string(1, letter), letter == expected[0]};
}

std::string_view without_indent(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

/// The rule of simple-evals: the first "answer", colon and option, in any letter case.
Grade first_declared_letter(std::string_view response, const std::string& expected) {
    constexpr std::string_view kWord = "answer";
    const std::string lower = ascii_lower_case(response);
    for (auto at = lower.find(kWord); at != std::string::npos; at = lower.find(kWord, at + 1)) {
        std::string_view rest = without_indent(response.substr(at + kWord.size()));
        if (!rest.starts_with(':')) {
            continue;
        }
        rest = without_indent(rest.substr(1));
        rest.remove_prefix(rest.starts_with('$') ? 1 : 0);
        const int letter = rest.empty() ? 0 : std::toupper(static_cast<unsigned char>(rest[0]));
        if (is_option(static_cast<char>(letter))) {
            return grade_letter(static_cast<char>(letter), expected);
        }
    }
    return {};
}

/// The rule of InferenceX: the last capital from A to D that stands alone.
Grade last_lone_letter(std::string_view response, const std::string& expected) {
    const auto is_word = [&](std::ptrdiff_t at) {
        return at >= 0 && at < std::ssize(response) &&
               (std::isalnum(static_cast<unsigned char>(response[at])) != 0 || response[at] == '_');
    };
    for (std::ptrdiff_t at = std::ssize(response) - 1; at >= 0; --at) {
        if (is_option(response[at]) && !is_word(at - 1) && !is_word(at + 1)) {
            return grade_letter(response[at], expected);
        }
    }
    return {};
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
