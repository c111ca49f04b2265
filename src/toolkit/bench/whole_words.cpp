#include "toolkit/bench/whole_words.h"

#include <algorithm>

namespace halfbyte::bench {

std::vector<TokenId> whole_words(const Tokenizer& tokenizer) {
    const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };

    std::vector<TokenId> words;
    for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
        const std::string_view word = tokenizer.bytes_of(id);
        if (word.size() > 1 && word.front() == ' ' &&
            std::ranges::all_of(word.substr(1), is_letter) &&
            tokenizer.encode(word, false) == std::vector{id}) {
            words.push_back(id);
        }
    }
    return words;
}

}  // namespace halfbyte::bench
