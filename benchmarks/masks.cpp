#include "masks.h"

#include <algorithm>
#include <array>
#include <future>
#include <numeric>
#include <random>

#include "engine/replicas.h"
#include "text/grammar/grammar_compiler.h"
#include "text/tokenizer/tokenizer.h"
#include "toolkit/common/percentile.h"
#include "toolkit/common/stopwatch.h"

namespace halfbyte {
namespace {

constexpr int kWalkedTokens = 2000;

constexpr std::string_view kOrderSchema = R"({"type":"object","required":["orders"],"properties":{
    "orders":{"type":"array","minItems":200,"items":{"type":"object",
        "required":["name","city","count","state","day"],
        "properties":{"name":{"type":"string","maxLength":40},
                      "city":{"type":"string","pattern":"^[A-Za-z ]{1,20}$"},
                      "count":{"type":"integer","minimum":1,"maximum":500},
                      "state":{"enum":["open","paid","sent"]},
                      "day":{"type":"string","format":"date"},
                      "note":{"type":"string","maxLength":200}}}}}})";

/// A compiler that has indexed the vocabulary, and knows no grammar that is timed.
struct FreshCompiler {
    explicit FreshCompiler(const ServedModel& model)
        : compiler(model.tokenizer, model.engines.capacity().vocab_size) {
        compiler.compile({.answer = {AnswerRules::Form::regex, "a"}, .end_tokens = {0}});
    }

    GrammarCompiler compiler;
};

/// The seconds that each token takes the matcher, in an output drawn evenly from the masks.
std::vector<double> walk(const Constraint& constraint, int vocab_size) {
    std::mt19937 random(0);
    const std::unique_ptr<Matcher> matcher = constraint.start({});
    std::vector<double> seconds;
    for (int step = 0; step < kWalkedTokens; ++step) {
        const Stopwatch masking;
        const SharedMask mask = matcher->masks({}).front();
        seconds.push_back(masking.seconds());

        TokenId token = 0;
        do {
            token = static_cast<TokenId>(random() % vocab_size);
        } while (mask && ((*mask)[token / 32] >> token % 32 & 1) == 0);

        const Stopwatch advancing;
        matcher->advance(token);
        seconds.back() += advancing.seconds();
    }
    return seconds;
}

/// The mean of the steps after the first.
double step_seconds(const ServedModel& model, std::shared_ptr<const Constraint> constraint,
                    int steps, std::uint64_t seed) {
    const auto ending = std::make_shared<std::promise<double>>();
    std::future<double> seconds = ending->get_future();
    const auto listener = [ending, since = std::optional<Stopwatch>()](const Update& update,
                                                                       double) mutable {
        since = since.value_or(Stopwatch());
        if (update.finish) {
            ending->set_value(update.finish == Finish::length ? since->seconds() : -1);
        }
    };
    const Request request = {.prompt = {1, 2, 3},
                             .sampling = {.seed = seed},
                             .max_new_tokens = steps + 1,
                             .constraint = std::move(constraint)};
    model.engines.submit({{request, listener}});
    const double total = seconds.get();
    if (total < 0) {
        fail("a request of the benchmark failed");
    }
    return total / steps;
}

void print_walks(const ServedModel& model, const OutputRules& rules) {
    const int vocab_size = model.engines.capacity().vocab_size;
    const Stopwatch indexing;
    const FreshCompiler fresh(model);
    fmt::print("Indexing {} tokens takes {:.0f} ms, ", vocab_size, 1e3 * indexing.seconds());
    const Stopwatch compiling;
    const auto constraint = fresh.compiler.compile(rules);
    fmt::print("and compiling the schema {:.0f} ms.\n\n", 1e3 * compiling.seconds());

    fmt::print("| Making masks | Mean, us | Worst, us |\n|---|---|---|\n");
    for (const char* name : {"Cold", "Warm"}) {
        const std::vector<double> seconds = walk(*constraint, vocab_size);
        fmt::print("| {} | {:.1f} | {:.0f} |\n", name,
                   1e6 * std::reduce(seconds.begin(), seconds.end()) / kWalkedTokens,
                   1e6 * std::ranges::max(seconds));
    }
}

void print_steps(const ServedModel& model, const OutputRules& rules, int rounds, int steps) {
    constexpr std::array kNames = {"No masks", "Cold", "Warm"};
    std::array<std::vector<double>, kNames.size()> seconds;
    step_seconds(model, nullptr, steps, 0);
    for (int round = 0; round < rounds; ++round) {
        const auto constraint = FreshCompiler(model).compiler.compile(rules);
        for (const int kind : round % 2 == 0 ? std::array{0, 1, 2} : std::array{1, 2, 0}) {
            seconds[kind].push_back(
                step_seconds(model, kind == 0 ? nullptr : constraint, steps, round));
        }
    }

    fmt::print("\n| Decode step | Median, ms | Ratio (range) |\n|---|---|---|\n");
    for (std::size_t kind = 0; kind < kNames.size(); ++kind) {
        std::vector<double> ratios(rounds);
        std::ranges::transform(seconds[kind], seconds[0], ratios.begin(), std::divides());
        fmt::print("| {} | {:.2f} | {:.3f} ({:.3f} to {:.3f}) |\n", kNames[kind],
                   1e3 * median(seconds[kind]), median(ratios), std::ranges::min(ratios),
                   std::ranges::max(ratios));
    }
}

}  // namespace

void bench_masks(const ServedModel& model, int rounds, int output_tokens) {
    const OutputRules rules = {
        .answer = {AnswerRules::Form::json_schema, std::string(kOrderSchema)},
        .end_tokens = {model.tokenizer.eos_token().value_or(0)}};
    print_walks(model, rules);
    print_steps(model, rules, rounds, output_tokens);
}

}  // namespace halfbyte
