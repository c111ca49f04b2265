#include "eval/task.h"

#include <set>

#include "base/log.h"

namespace halfbyte::eval {

std::uint64_t hash_text(std::string_view text) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const unsigned char byte : text) {
        hash = (hash ^ byte) * 0x100000001B3;
    }
    return hash;
}

std::string fingerprint(std::string_view text) {
    return fmt::format("{:016x}", hash_text(text));
}

CounterRng question_rng(std::uint64_t seed, const Question& question) {
    return CounterRng(seed).fork(hash_text(question.id)).fork(question.repeat);
}

void drop_duplicates(std::vector<Question>& questions) {
    std::set<std::pair<std::string, int>> seen;
    std::set<std::string> duplicates;
    std::vector<Question> kept;
    for (Question& question : questions) {
        if (seen.emplace(question.id, question.repeat).second) {
            kept.push_back(std::move(question));
        } else {
            duplicates.insert(question.id);
        }
    }
    if (!duplicates.empty()) {
        log_warning("{} of the questions are in the file more than once; each counts once",
                    duplicates.size());
    }
    questions = std::move(kept);
}

}  // namespace halfbyte::eval
