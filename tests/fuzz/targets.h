#pragma once

// What the fuzzers run. Throwing an Error is a parser's right; anything else that goes wrong is a
// finding, as is a promise that `ensure` checks here.

#include <nlohmann/json.hpp>

#include <chrono>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "support/temp_folder.h"
#include "text/output/markup.h"

namespace halfbyte::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
    std::string_view name;
    void (*run)(std::string_view input);
    Inputs (*fixture_seeds)() = nullptr;

    /// False if the parser refused the input.
    bool accepts(std::string_view input) const;

    /// The "words", "seeds" or "findings" of inputs/NAME.json. A string there stands for its bytes.
    Inputs listed(const char* kind) const;
};

std::span<const Target> all_targets();

void run_safetensors(std::string_view input);
void run_config(std::string_view input);
void run_tokenizer(std::string_view input);
void run_jinja(std::string_view input);
void run_output(std::string_view input);
void run_grammar(std::string_view input);
void run_request(std::string_view input);

Inputs safetensors_seeds();
Inputs config_seeds();
Inputs tokenizer_seeds();
Inputs jinja_seeds();
Inputs grammar_seeds();
Inputs request_seeds();

/// A fuzzer must get on, but a test must not depend on the clock.
#ifdef HALFBYTE_FUZZING
inline constexpr std::chrono::milliseconds kGrammarTime{500};
#else
inline constexpr std::chrono::milliseconds kGrammarTime = std::chrono::hours(1);
#endif

// Most targets read a JSON object that describes their files or settings.

/// Null unless `input` is a JSON object.
Json described(std::string_view input);

/// Null if there is none.
const Json& member(const Json& object, const char* key);

/// A string's own bytes, or else compact JSON.
std::string bytes_of(const Json& value);

/// Which of `words` the member is. Any other value counts as the first.
int choice_of(const Json& object, const char* key, std::initializer_list<std::string_view> words);

/// The syntax that the member "calls" names.
const CallSyntax* syntax_described(const Json& test);

/// Makes the files with these names just those that `files` has as members.
void lay_out(const TempFolder& folder, const Json& files, std::initializer_list<const char*> names);

/// The JSON files of a folder, as members.
Json gather(const std::filesystem::path& folder, std::initializer_list<const char*> names);

}  // namespace halfbyte::fuzz
