#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/counter_rng.h"
#include "text/tokenizer/regex.h"
#include "toolkit/eval/result_file.h"

namespace halfbyte::eval {

/// Where `recall` hid its code.
struct Placement {
    int length = 0;  // of the prompt, in tokens
    int depth = 0;   // in percent of the filler

    auto operator<=>(const Placement&) const = default;
};

struct Question {
    std::string id;  // the same in every run, so that results can be paired
    int repeat = 0;
    std::string prompt;
    std::string expected;
    std::optional<Placement> placement;
};

/// What a response gives as its answer, if anything, and whether that is right.
struct Grade {
    std::optional<std::string> extracted;
    bool correct = false;
};

/// One way to read the answer out of a response.
struct Metric {
    std::string name;
    Grade (*grade)(std::string_view response, const std::string& expected);
};

/// As Python's `findall`, in which the usual metrics are defined.
std::vector<std::string> find_all(const Regex& pattern, std::string_view response);

struct Task {
    std::string name;
    Settings settings;
    std::vector<Metric> metrics;  // the first is the headline
    bool chat = true;
    std::vector<std::string> stop;
    int default_max_tokens = 0;
    bool secret = false;  // nothing that could hold a question may be printed or stored
    std::vector<Question> questions;

    /// Today's id for each that release 0.1.0 gave otherwise. Empty for a row that is no question.
    std::map<std::string, std::string> renamed;
};

/// The generator for one asking of one question, whatever its place in the file.
CounterRng question_rng(std::uint64_t seed, const Question& question);

/// Drops a question that the file holds twice, which would otherwise count as two.
void drop_duplicates(std::vector<Question>& questions);

template <class Item>
void shuffle(std::vector<Item>& items, const CounterRng& rng) {
    for (std::size_t left = items.size(); left > 1; --left) {
        std::swap(items[left - 1], items[rng.bits(left) % left]);
    }
}

}  // namespace halfbyte::eval
