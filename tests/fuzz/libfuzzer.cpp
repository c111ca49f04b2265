// The entry points of `halfbyte-fuzz TARGET SECONDS [FLAG...] [FILE...]`, which libFuzzer calls.
// It fuzzes for that much CPU time, or else runs the files. Its corpus and the inputs that fail are
// kept in a folder named TARGET, beside the program.

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <optional>

#include "fuzz/json_mutator.h"

// NOLINTBEGIN(readability-identifier-naming)

// Weak, so that the tests can compile this file without libFuzzer.
extern "C" [[gnu::weak]] std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size,
                                                      std::size_t room);

namespace halfbyte::fuzz {
namespace {

const Target* chosen = nullptr;
std::optional<JsonMutator> mutator;

void mutate_text(std::string& text) {
    const std::size_t size = text.size();
    text.resize(size + 32);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
}

const Target& find_target(std::string_view name) {
    std::string names;
    for (const Target& target : all_targets()) {
        if (target.name == name) {
            return target;
        }
        names += fmt::format(" {}", target.name);
    }
    fmt::print(stderr, "Usage: halfbyte-fuzz TARGET SECONDS [FLAG...] [FILE...]\nTargets:{}\n",
               names);
    std::exit(2);
}

void write_seeds(const std::filesystem::path& corpus, const Inputs& seeds) {
    std::filesystem::create_directories(corpus);
    for (std::size_t i = 0; i < seeds.size(); ++i) {
        std::ofstream(corpus / fmt::format("seed-{}", i), std::ios::binary) << seeds[i];
    }
}

void write_dictionary(const std::filesystem::path& path, const Inputs& words) {
    std::ofstream file(path);
    for (const std::string& word : words) {
        file << '"';
        for (const unsigned char byte : word) {
            file << fmt::format("\\x{:02x}", byte);
        }
        file << "\"\n";
    }
}

/// libFuzzer's own limit is on the wall clock, so a busy machine would fuzz less.
void stop_after_cpu_time(int seconds) {
    sigevent event = {};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGUSR1;
    const itimerspec once = {.it_value = {.tv_sec = seconds}};
    static timer_t timer;
    ensure(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0 &&
               timer_settime(timer, 0, &once, nullptr) == 0,
           "a timer can be set");
}

/// Returns libFuzzer's arguments.
Inputs prepare(const Inputs& given) {
    chosen = &find_target(given.size() > 2 ? given[1] : "");
    const std::filesystem::path folder = std::filesystem::path(given[0]).parent_path() / given[1];

    Inputs seeds = chosen->fixture_seeds ? chosen->fixture_seeds() : Inputs();
    for (const char* kind : {"seeds", "findings"}) {
        std::ranges::move(chosen->listed(kind), std::back_inserter(seeds));
    }
    write_seeds(folder / "corpus", seeds);
    write_dictionary(folder / "words", chosen->listed("words"));
    mutator.emplace(seeds, mutate_text);
    stop_after_cpu_time(std::stoi(given[2]));

    Inputs arguments = {given[0],
                        "-dict=" + (folder / "words").string(),
                        "-artifact_prefix=" + (folder / "").string(),
                        "-max_len=4096",
                        "-timeout=30",
                        "-malloc_limit_mb=256",
                        "-entropic_scale_per_exec_time=1",
                        "-print_final_stats=1"};
    if (chosen->name == "requests") {
        // The engine holds memory between inputs, so each would set off a slow search for leaks.
        arguments.emplace_back("-detect_leaks=0");
    }
    arguments.insert(arguments.end(), given.begin() + 3, given.end());
    if (arguments.back().starts_with('-')) {
        arguments.push_back(folder / "corpus");
    }
    return arguments;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
    static Inputs arguments = prepare({*words, *words + *count});
    static std::vector<char*> pointers;
    for (std::string& argument : arguments) {
        pointers.push_back(argument.data());
    }
    *count = static_cast<int>(pointers.size());
    *words = pointers.data();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen->accepts({reinterpret_cast<const char*>(data), size});
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
    Json document = seed % 8 == 0 ? Json() : described({reinterpret_cast<char*>(data), size});
    if (!document.is_null()) {
        mutator->mutate(document, seed / 8);
        if (const std::string text = bytes_of(document); text.size() <= room) {
            return std::ranges::copy(text, data).out - data;
        }
    }
    return LLVMFuzzerMutate(data, size, room);
}

}  // namespace halfbyte::fuzz

// NOLINTEND(readability-identifier-naming)
