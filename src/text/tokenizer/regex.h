#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace halfbyte {

/// A tokenizer's pattern, written for Oniguruma and run by PCRE2. Thread-safe.
class Regex {
public:
    explicit Regex(std::string_view pattern, bool is_literal = false);

    /// Calls `on_match(begin, end)` for each match in a valid UTF-8 text, from left to right.
    void for_each_match(std::string_view text,
                        const std::function<void(std::size_t, std::size_t)>& on_match) const;

private:
    std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace halfbyte
