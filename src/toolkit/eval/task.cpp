#include "toolkit/eval/task.h"

#include <set>

#include "base/fingerprint.h"
#include "base/log.h"

namespace halfbyte::eval {

std::vector<std::string> find_all(const Regex& pattern, std::string_view response) {
    std::vector<std::string> matches;
    pattern.for_each_match(response, [&](std::size_t begin, std::size_t end) {
        matches.emplace_back(response.substr(begin, end - begin));
    });
    return matches;
}

CounterRng question_rng(std::uint64_t seed, const Question& question) {
    return CounterRng(seed).fork(hash_text(question.id)).fork(question.repeat);
}

void drop_duplicates(std::vector<Question>& questions) {
    std::set<std::pair<std::string, int>> seen;
    std::set<std::string> duplicates;
    std::erase_if(questions, [&](const Question& question) {
        const bool is_new = seen.emplace(question.id, question.repeat).second;
        if (!is_new) {
            duplicates.insert(question.id);
        }
        return !is_new;
    });
    if (!duplicates.empty()) {
        log_warning("{} of the questions are in the file more than once; each counts once",
                    duplicates.size());
    }
}

}  // namespace halfbyte::eval
