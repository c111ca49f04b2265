#include "toolkit/bench/driver.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/strings.h"
#include "toolkit/bench/dataset_prompt.h"
#include "toolkit/bench/server_counters.h"
#include "toolkit/client/replies.h"

namespace halfbyte::bench {
namespace {

constexpr int kSendsInARow = 16;  // before the open streams are read again
constexpr int kWarmUpAttempts = 3;
constexpr std::size_t kWarmUpAtOnce = 64;
constexpr int kPromptsInspected = 8;

ApiOptions with_short_wait(ApiOptions options) {
    options.timeout = std::chrono::seconds(5);
    options.retries = 0;
    return options;
}

/// Each stream is an open file, and the usual limit is 1024.
void allow_many_connections() {
    rlimit files = {};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

double thread_cpu_seconds() {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

Driver::Driver(DriverOptions options, const Workload& workload)
    : options_(std::move(options)),
      workload_(workload),
      client_(options_.api),
      side_client_(with_short_wait(options_.api)),
      model_(find_model(client_, options_.model)),
      writer_(options_.requests, model_.name) {
    check_context();
    allow_many_connections();
}

void Driver::check_context() const {
    const int longest = workload_.longest_request();
    if (longest <= model_.context_length.value_or(longest)) {
        return;
    }
    const std::string problem = fmt::format(
        "the longest request has {} tokens, but the server's context is {}; --scale shrinks a "
        "preset or a trace",
        longest, *model_.context_length);
    if (workload_.options().trace.empty()) {
        fail("{}", problem);
    }
    log_warning("Some of the trace will fail: {}", problem);
}

double Driver::seconds_since_start() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
}

void Driver::send(const Request& request, std::function<void(Answer)> on_answer) {
    const auto stream = std::make_shared<AnswerStream>(request.input_len(), request.output_len);
    client_.send(
        writer_.route(), writer_.body(request),
        [this, stream, on_answer = std::move(on_answer)](const ApiReply& reply) {
            check_key(reply, client_.url());
            Answer answer = stream->finish(reply, seconds_since_start());
            answer.detail = client_.hide_key(answer.detail);
            on_answer(std::move(answer));
        },
        [this, stream](std::string_view bytes) { stream->feed(bytes, seconds_since_start()); });
}

void Driver::poll(std::optional<double> until) {
    if (options_.interrupted()) {
        throw Interrupted();
    }
    const std::chrono::duration<double> seconds(until.value_or(seconds_since_start() + 1));
    client_.poll(start_ + std::chrono::ceil<Clock::duration>(seconds));
}

void Driver::serve_all(std::vector<Request> requests) {
    const std::size_t at_once = workload_.options().max_concurrency.value_or(kWarmUpAtOnce);
    Progress progress("Warming up", requests.size(), "requests");
    std::vector<Request> failed;
    Answer failure;

    for (int attempt = 0; attempt < kWarmUpAttempts && !requests.empty(); ++attempt) {
        // After a refusal, one at a time: the server's queue may be short.
        const int room = attempt == 0 ? static_cast<int>(std::min(at_once, kWarmUpAtOnce)) : 1;
        while (!requests.empty() || client_.open_requests() > 0) {
            for (; !requests.empty() && client_.open_requests() < room; requests.pop_back()) {
                send(requests.back(), [&, request = requests.back()](Answer answer) {
                    if (answer.timing.failure.empty()) {
                        progress.add(1);
                    } else {
                        failed.push_back(request);
                        failure = std::move(answer);
                    }
                });
            }
            poll(std::nullopt);
        }
        requests = std::exchange(failed, {});
    }

    if (!requests.empty()) {
        const std::string& cause = failure.timing.failure;
        const bool hint = writer_.sends_ids() && is_among(cause, {"HTTP 400", "HTTP 422"});
        fail("{} fails a warm-up request: {}{}{}{}", url().shown(), cause,
             failure.detail.empty() ? "" : ": ", failure.detail,
             hint ? " (If it takes no token ids, add --text-prompts or --chat.)" : "");
    }
}

double Driver::warm_up() {
    serve_all(workload_.prefix_requests());

    std::vector<Request> requests;
    requests.reserve(options_.warmup_requests);
    for (int i = 0; i < options_.warmup_requests; ++i) {
        requests.push_back(workload_.request(round_++, 0, 0));
    }
    start_ = Clock::now();
    serve_all(requests);
    return requests.empty() ? 0 : seconds_since_start();
}

void Driver::run(Load& load, RunChecks& checks) {
    const std::optional<int> planned = load.planned();
    const std::optional<double> duration = workload_.options().duration;
    Progress progress("Measuring", planned ? *planned : std::llround(std::ceil(*duration)),
                      planned ? "requests" : "seconds");
    int shown = 0;
    int ended = 0;
    double room_since = 0;  // a wait for `max_concurrency` is not the client's fault

    const double cpu_before = thread_cpu_seconds();
    start_ = Clock::now();
    while (!load.done()) {
        for (int sent = 0; sent < kSendsInARow; ++sent) {
            const std::optional<int> id = load.take(seconds_since_start());
            if (!id) {
                break;
            }
            const double due = load.timing(*id).due;
            const Request request = load.request(*id);
            send(request, [&, id = *id, due, request](Answer answer) {
                checks.add(request, answer);
                if (client_.open_requests() + 1 == workload_.options().max_concurrency) {
                    room_since = seconds_since_start();
                }
                load.finish(id, seconds_since_start());
                answer.timing.due = due;
                load.timing(id) = std::move(answer.timing);  // it ends with its last token
                ++ended;
            });
            checks.lags_ms.push_back(1000 * (seconds_since_start() - std::max(due, room_since)));
        }
        poll(load.next_due());

        const int reached = planned ? ended : std::min(seconds_since_start(), *duration);
        if (reached > shown) {
            progress.add(reached - shown);
            shown = reached;
        }
    }
    checks.cpu_seconds = thread_cpu_seconds() - cpu_before;
}

std::string Driver::read_side_route(std::string_view route) {
    // These stand beside /v1.
    ApiReply reply = side_client_.fetch(fmt::format("/..{}", route));
    return reply.status == 200 ? std::move(reply.body) : "";
}

void Driver::warn_of_prompts(std::uint64_t round, double rate, Point& point) const {
    if (!options_.requests.dataset) {
        return;
    }
    std::vector<Request> requests(std::min(kPromptsInspected, workload_.conversations(rate)));
    for (int i = 0; i < std::ssize(requests); ++i) {
        requests[i] = workload_.request(round, i, workload_.turns() - 1);
    }
    std::ranges::move(prompt_warnings(*options_.requests.dataset, requests),
                      std::back_inserter(point.warnings));
}

Point Driver::measure(double rate, const Bound& bound, int times) {
    const std::uint64_t round = round_++;
    Load load(workload_, rate, round, times);
    RunChecks checks;

    const Counters before = parse_counters(read_side_route("/metrics"));
    run(load, checks);
    const Counters after = parse_counters(read_side_route("/metrics"));

    Point point = load.summarize(bound);
    if (!point.cache_hit_rate) {
        point.cache_hit_rate = cache_hit_rate(before, after);
    }
    point.accept_length = accept_length(before, after);
    if (!point.accept_length) {
        point.accept_length = lifetime_accept_length(read_side_route("/server_info"));
    }
    checks.warn(workload_.options(), point);
    warn_of_prompts(round, rate, point);
    for (const auto& [cause, detail] : checks.details) {
        log_warning("{}: {}", cause, detail);
    }
    return point;
}

}  // namespace halfbyte::bench
