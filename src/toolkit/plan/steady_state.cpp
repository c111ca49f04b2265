#include "toolkit/plan/steady_state.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace halfbyte::plan {
namespace {

constexpr int kConversationsForAMean = 2000;

/// The longest that each piece has been, keyed on all that came before it.
using SeenPieces = std::unordered_map<std::uint64_t, int>;

/// Returns how many of its tokens were seen before.
int add_pieces(const bench::Request& request, SeenPieces& seen) {
    int cached = 0;
    CounterRng before(0);
    for (const bench::Piece& piece : request.prompt) {
        int& longest = seen[before.bits(piece.source)];
        cached += std::min(longest, piece.length);
        longest = std::max(longest, piece.length);
        before = before.fork(piece.source).fork(piece.length);
    }
    return cached;
}

/// With `batch` requests decoding in each of the first `busy` attention groups.
std::vector<StepShape> decoding(const Deployment& deployment, const Demand& demand, double batch,
                                int depth, int busy) {
    std::vector<StepShape> groups(deployment.layout.attention_groups());
    for (StepShape& shape : std::span(groups).first(busy)) {
        deployment.costs->add_rows(shape, demand.input + demand.output / 2, 1 + depth, 1 + depth,
                                   depth, batch);
    }
    return groups;
}

struct Balance {
    double request_rate = 0;  // of one attention group
    double prompt_share = 0;  // of the time
};

/// Prompts arrive just as fast as `batch` requests in each group finish.
Balance balance_at(const Deployment& deployment, const Demand& demand, double batch) {
    const int groups = deployment.layout.attention_groups();
    const int depth =
        std::min<int>(deployment.depth(), deployment.scheduler.speculation.rows / batch);
    const double steps = std::max(1.0, demand.output / deployment.acceptance.length(depth));
    const double chunks = std::max(1.0, demand.uncached / deployment.scheduler.chunk_size);
    const double chunk = demand.uncached / chunks;

    // A group reads at most one chunk a step, which may leave request slots empty.
    batch = std::min(batch, steps / chunks);
    const double reading = batch * chunks / steps;

    // The mean step, over how many of the groups are reading a prompt in it.
    std::vector<StepShape> shapes = decoding(deployment, demand, batch, depth, groups);
    const double plain = deployment.costs->seconds(shapes);
    double mean = std::pow(1 - reading, groups) * plain;
    double ways = 1;
    for (int readers = 1; readers <= groups; ++readers) {
        deployment.costs->add_rows(shapes[readers - 1],
                                   demand.input - (demand.uncached + chunk) / 2, chunk, 0, 0);
        ways = ways * (groups - readers + 1) / readers;
        mean += ways * std::pow(reading, readers) * std::pow(1 - reading, groups - readers) *
                deployment.costs->seconds(shapes);
    }
    return {batch / steps / mean, 1 - plain / mean};
}

}  // namespace

Demand Demand::of(const bench::Workload& workload) {
    Demand demand;
    SeenPieces seen;
    const std::vector<bench::Request> prefixes = workload.prefix_requests();
    for (const bench::Request& prefix : prefixes) {
        add_pieces(prefix, seen);
        demand.shared += prefix.input_len();
    }

    // Only a trace's conversations differ from each other.
    const int conversations =
        workload.options().trace.empty()
            ? 1
            : std::min(kConversationsForAMean, workload.conversations(workload.natural_rate()));
    const double weight = 1.0 / conversations / workload.turns();
    for (int conversation = 0; conversation < conversations; ++conversation) {
        for (int turn = 0; turn < workload.turns(); ++turn) {
            const bench::Request request = workload.request(0, conversation, turn);
            demand.input += weight * request.input_len();
            demand.uncached +=
                weight * std::max(1, request.input_len() - add_pieces(request, seen));
            demand.output += weight * request.output_len;
        }
    }
    const double prefix =
        prefixes.empty() ? 0 : demand.shared / static_cast<double>(prefixes.size());
    demand.own = std::max(1.0, demand.input + demand.output - prefix);
    return demand;
}

SteadyState fastest_steady_state(const Deployment& deployment, const Demand& demand,
                                 const bench::Bound& bound, std::optional<int> max_concurrency) {
    const SchedulerOptions& scheduler = deployment.scheduler;
    const int replicas = deployment.layout.dp;
    const double slots = 1.0 * scheduler.pages * scheduler.page_size;

    // A cache that is too small for all the prefixes still holds one with each request.
    const double room =
        std::max((slots - demand.shared) / demand.own, slots / (demand.input + demand.output));
    std::pair<double, std::string_view> most = {std::max(1.0, room), "KV capacity"};
    most = std::min(most, {scheduler.max_running, "--max-running-requests"});
    if (max_concurrency) {
        most = std::min(most, {1.0 * *max_concurrency / replicas, "--max-concurrency"});
    }

    auto [batch, limit] = most;
    Balance balance = balance_at(deployment, demand, batch);
    const auto speed = [&] { return balance.request_rate * demand.output / batch; };
    while (batch > 1 && speed() < bound.min_tokens_per_second.value_or(0)) {
        batch *= 0.95;
        balance = balance_at(deployment, demand, batch);
        limit = "the speed of a user";
    }
    const bool mostly_prompts = balance.prompt_share > 0.5 && batch == most.first;
    return {balance.request_rate * replicas, mostly_prompts ? "prefill" : limit};
}

double single_stream_speed(const Deployment& deployment, const Demand& demand) {
    return deployment.acceptance.length(deployment.depth()) /
           deployment.costs->seconds(decoding(deployment, demand, 1, deployment.depth(), 1));
}

}  // namespace halfbyte::plan
