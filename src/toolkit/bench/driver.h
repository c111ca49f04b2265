#pragma once

#include <exception>
#include <functional>
#include <string>

#include "toolkit/bench/answer_stream.h"
#include "toolkit/bench/load.h"
#include "toolkit/bench/point.h"
#include "toolkit/bench/request_writer.h"
#include "toolkit/bench/run_checks.h"
#include "toolkit/bench/workload.h"
#include "toolkit/client/api_client.h"
#include "toolkit/client/server_info.h"

namespace halfbyte::bench {

struct DriverOptions {
    ApiOptions api;
    std::string model;  // if empty, the server's only one
    RequestOptions requests;
    int warmup_requests = 1;
    std::function<bool()> interrupted = [] { return false; };
};

struct Interrupted : std::exception {};

/// Puts a workload on a real server, from one thread. It must not be used again once it has thrown.
class Driver {
public:
    Driver(DriverOptions options, const Workload& workload);

    const std::string& model() const { return model_.name; }
    const ApiUrl& url() const { return client_.url(); }
    std::string_view route() const { return writer_.route(); }

    /// Fills the cache with the prefixes, then sends the warm-up requests. Returns the seconds that
    /// those took, or 0 without any. Throws if the server cannot serve them.
    double warm_up();

    /// `times` is as for `Load`.
    Point measure(double rate, const Bound& bound, int times = 1);

private:
    using Clock = ApiClient::Clock;

    double seconds_since_start() const;
    void send(const Request& request, std::function<void(Answer)> on_answer);
    void poll(std::optional<double> until);
    void serve_all(std::vector<Request> requests);
    void run(Load& load, RunChecks& checks);
    std::string read_side_route(std::string_view route);
    void check_context() const;
    void warn_of_prompts(std::uint64_t round, double rate, Point& point) const;

    const DriverOptions options_;
    const Workload& workload_;
    ApiClient client_;
    ApiClient side_client_;  // for routes that a server need not have
    const ListedModel model_;
    const RequestWriter writer_;

    Clock::time_point start_ = Clock::now();
    std::uint64_t round_ = 0;
};

}  // namespace halfbyte::bench
