#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "base/log.h"
#include "base/result_file.h"
#include "checkpoint/file_names.h"
#include "cli/commands.h"
#include "cli/common/find_config.h"
#include "cli/common/interrupt.h"
#include "cli/flags/client_flags.h"
#include "cli/flags/workload_flags.h"
#include "toolkit/bench/driver.h"
#include "toolkit/bench/ramp_report.h"

namespace halfbyte {
namespace {

struct BenchOptions {
    bench::DriverOptions driver = {.api = {.base_url = "http://127.0.0.1:30000"}};
    std::string tokenizer;
    std::string dataset;
    int timeout_seconds = 3600;

    bench::WorkloadOptions workload;
    bench::Bound bound;
    bench::KneeSearch search;
    bool searches = true;

    bench::Result result;  // what the user says of the system
    std::string output_file;
};

/// The server's own, if it is a folder on this machine. Nothing is downloaded on a server's word.
Tokenizer served_tokenizer(const bench::DriverOptions& driver) {
    ApiClient client(driver.api);
    const std::string model = find_model(client, driver.model).name;
    const std::string stated = find_tokenizer_path(client);

    for (const std::filesystem::path folder : {stated, model}) {
        if (!folder.empty() && has_tokenizer(folder)) {
            log_info("The tokenizer is the server's, from {}", folder.string());
            return Tokenizer(folder);
        }
    }
    fail(
        "--dataset needs the model's tokenizer, to cut prompts of exact lengths; give --tokenizer "
        "with the folder or the hub id of {}",
        stated.empty() ? model : stated);
}

std::shared_ptr<const bench::Dataset> open_dataset(const std::string& file,
                                                   const bench::DriverOptions& driver,
                                                   const bench::Workload& workload) {
    const bench::RequestOptions& requests = driver.requests;
    if (requests.vocab_size) {
        fail("--vocab-size is for random tokens; those of --dataset come from its text");
    }
    return std::make_shared<bench::Dataset>(bench::read_dataset(
        file, requests.tokenizer ? *requests.tokenizer : served_tokenizer(driver),
        workload.longest_prompt()));
}

bench::DriverOptions driver_options(const BenchOptions& options, const bench::Workload& workload) {
    bench::DriverOptions driver = options.driver;
    ApiOptions& api = driver.api;
    api.api_key = client_key(api);
    api.timeout = std::chrono::seconds(options.timeout_seconds);

    bench::RequestOptions& requests = driver.requests;
    requests.chat |= api.base_url.find("/chat/completions") != std::string::npos;
    if (!options.tokenizer.empty()) {
        requests.tokenizer.emplace(
            std::filesystem::absolute(find_config(options.tokenizer, Architectures::any))
                .parent_path());
    }
    if (!options.dataset.empty()) {
        requests.dataset = open_dataset(options.dataset, driver, workload);
    } else if (!requests.tokenizer && (requests.chat || requests.text_prompts)) {
        log_info("With no --tokenizer, prompts are common words, taken for a token each");
    } else if (!requests.tokenizer && !requests.vocab_size) {
        log_info("With no --tokenizer or --vocab-size, prompts are token ids below 256");
    }
    return driver;
}

/// A second run must not find the first one's prompts in the server's cache.
std::uint64_t fresh_salt() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
}

/// A search starts where one request is open on average.
double first_rate(const bench::Workload& workload, bool searches, double lone_seconds) {
    if (!searches || workload.natural_rate() != bench::kUnpaced) {
        return workload.natural_rate();
    }
    return lone_seconds > 0 ? std::stod(fmt::format("{:.2g}", 1 / lone_seconds)) : 1;
}

void log_point(const bench::Point& point) {
    log_info("At {} requests/s: {} done, {} failed, {} output tokens/s, p95 TTFT {} ms{}{}",
             bench::rate_text(point.request_rate), point.completed, point.failed(),
             format_figure(point.output_throughput), format_figure(point.ttft_ms.p95),
             point.meets_bound ? "" : "; the bound is broken",
             point.keeps_up ? "" : "; it fell behind");
}

class BenchRun {
public:
    explicit BenchRun(const BenchOptions& options)
        : options_(options),
          workload_(options.workload, fresh_salt()),
          searches_(options.bound.any() && options.searches),
          result_(options.result) {
        result_.workload = workload_.describe();
        result_.max_concurrency = workload_.options().max_concurrency;
        result_.bound = options.bound;
        result_.date = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
    }

    void measure_all() {
        if (!options_.output_file.empty()) {
            check_result_path(options_.output_file, kBenchFormat);
        }
        std::optional<Interrupt> interrupt;
        bench::DriverOptions driver_setup = driver_options(options_, workload_);
        if (driver_setup.requests.dataset) {
            result_.prompts = driver_setup.requests.dataset->source;
        }
        driver_setup.interrupted = [&] { return interrupt->arrived(); };
        bench::Driver driver(std::move(driver_setup), workload_);
        interrupt.emplace(Interrupt::Signals::keyboard_and_termination);

        result_.model = driver.model();
        result_.url = driver.url().shown() + std::string(driver.route());
        log_info("{} at {}: {}; {}", result_.model, result_.url, result_.workload,
                 result_.prompts.describe());

        std::vector<double> rates = workload_.options().request_rates;
        if (!rates.empty() || !searches_) {  // flags that cannot work must not wait for the warm-up
            workload_.check_rate(rates.empty() ? workload_.natural_rate() : rates.back());
        }
        const double lone_seconds = driver.warm_up();
        if (rates.empty()) {
            rates = {first_rate(workload_, searches_, lone_seconds)};
        }
        bench::KneeSearch search = options_.search;
        search.max_points = searches_ ? search.max_points : 0;
        bench::search_knee(rates, search, [&](double rate) { return measure(driver, rate); });

        result_.complete = true;
        save();
    }

    void print() const {
        if (result_.points.empty()) {
            return;
        }
        fmt::print("{}: {}; {}\n\n{}\n", result_.model, result_.workload,
                   result_.prompts.describe(), format_table(bench::ramp_table(result_)));
        for (const std::string& warning : bench::ramp_warnings(result_)) {
            fmt::print("Warning: {}\n", warning);
        }
        if (result_.bound.any()) {
            fmt::print("{}\n", bench::describe_knee(result_));
        }
    }

    std::size_t points() const { return result_.points.size(); }

private:
    bench::Point measure(bench::Driver& driver, double rate) {
        const auto run = [&](int times) {
            bench::Point point = driver.measure(rate, options_.bound, times);
            log_point(point);
            return point;
        };
        const bool may_lengthen = options_.bound.any() && workload_.has_free_length();
        bench::Point point = may_lengthen ? run_length_.measure(run) : run(1);

        result_.points.push_back(point);
        std::ranges::sort(result_.points, {}, &bench::Point::request_rate);
        save();
        if (point.completed == 0) {
            fail("every request failed at {} requests/s", bench::rate_text(rate));
        }
        return point;
    }

    void save() const {
        if (!options_.output_file.empty()) {
            bench::write_result(options_.output_file, result_, workload_.options());
        }
    }

    const BenchOptions& options_;
    const bench::Workload workload_;
    const bool searches_;
    bench::RunLength run_length_;
    bench::Result result_;
};

void run_bench(const BenchOptions& options) {
    BenchRun run(options);
    try {
        run.measure_all();
    } catch (const bench::Interrupted&) {
        log_warning("Stopped; finished points: {}", run.points());
        run.print();
        throw ExitStatus(kInterruptedStatus);
    } catch (const Error&) {
        run.print();
        throw;
    }
    run.print();
}

Flags bench_server_flags(BenchOptions& options) {
    bench::DriverOptions& driver = options.driver;
    bench::RequestOptions& requests = driver.requests;
    return {
        text_flag("--base-url", "URL", driver.api.base_url, "Any OpenAI-compatible server"),
        client_key_flag(driver.api.api_key),
        text_flag("--model", "NAME", driver.model, "Default: the one that the server lists"),
        text_flag("--tokenizer", "FOLDER|ID", options.tokenizer,
                  "The model's, to cut a data set or to draw from its whole vocabulary"),
        number_flag("--vocab-size", requests.vocab_size, {32, 1 << 24},
                    "Draw token ids below this. Default: the tokenizer's, or 256"),
        switch_flag("--chat", requests.chat, true, "Use /v1/chat/completions"),
        switch_flag("--text-prompts", requests.text_prompts, true,
                    "Send completions text, not token ids"),
        number_flag("--temperature", requests.temperature, {0, 100}, "0 is greedy"),
        extra_body_flag(requests.extra_body),
        number_flag("--warmup-requests", driver.warmup_requests, {0, 100'000},
                    "Sent first, and left out of the figures"),
        number_flag("--timeout", options.timeout_seconds, {1, 1'000'000}, "Seconds for one answer"),
    };
}

}  // namespace

Command bench_command() {
    const auto options = std::make_shared<BenchOptions>();

    Flags flags;
    add_group(flags, "The server", bench_server_flags(*options));
    add_group(flags, "The workload",
              {text_flag("--dataset,--dataset-path", "FILE", options->dataset,
                         "Text to cut the prompts from: plain, JSON lines of prompts or messages, "
                         "or ShareGPT. Default: random tokens, which misjudge drafts")});
    add_workload_flags(flags, options->workload);
    add_bound_flags(flags, options->bound, options->search);
    add_group(flags, "The bound",
              {switch_flag("--no-search", options->searches, false,
                           "Judge only the rates that are given")});
    add_group(flags, "The result",
              {
                  output_file_flag(options->output_file),
                  text_flag("--label", "NAME", options->result.label,
                            "Its name in a report. Default: the file's"),
                  text_flag("--hardware", "NAME", options->result.hardware,
                            "What the server runs on, such as mi355x, for `cost`"),
                  number_flag("--gpus", options->result.gpus, {1, 1'000'000}, "How many of them"),
              });
    return {
        .name = "bench",
        .summary = "Load an OpenAI-compatible server, and find its knee",
        .example =
            "halfbyte bench --base-url http://127.0.0.1:30000 --tokenizer zai-org/GLM-5.2 "
            "--dataset sharegpt.json --chat --preset 20k --max-ttft 5 --output-file ramp.json",
        .flags = std::move(flags),
        .run = [options] { run_bench(*options); },
    };
}

}  // namespace halfbyte
