#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "toolkit/bench/point.h"
#include "toolkit/bench/workload.h"

namespace halfbyte::bench {

/// One run of a workload at one rate, on the caller's clock, which counts seconds from 0:
///
///     while (!load.done()) {
///         while (auto id = load.take(now)) submit(*id, load.request(*id));
///         ... wait, but not beyond load.next_due(); fill in load.timing(id) ...
///         for (each id that ended) load.finish(id, now);
///     }
///     Point point = load.summarize(bound);
///
/// A paced request stays due while `max_concurrency` holds it back, and that wait counts.
class Load {
public:
    /// The workload must outlive it. Give each run on one server its own `round`, or the later ones
    /// find their prompts cached. A run of free length lasts `times` as long as usual.
    Load(const Workload& workload, double rate, std::uint64_t round = 0, int times = 1);

    /// When the next request may go. Nothing if that takes a `finish` first, or none is left.
    std::optional<double> next_due() const;

    /// The id of a request to send now. Ids count from 0.
    std::optional<int> take(double now);

    Request request(int id) const;

    /// Its `due` is set, and the caller sets the rest but `end`. `take` may move it in memory.
    Timing& timing(int id) { return timings_[id]; }

    void finish(int id, double now);

    bool done() const { return open_ == 0 && waiting_.empty(); }

    /// The count of all requests, unless a duration ends an unpaced run.
    std::optional<int> planned() const;

    const std::vector<Timing>& timings() const { return timings_; }

    Point summarize(const Bound& bound) const;

private:
    struct Turn {
        double due = 0;
        int conversation = 0;
        int turn = 0;

        auto operator<=>(const Turn&) const = default;
    };

    const Workload& workload_;
    const double rate_;
    const std::uint64_t round_;
    const int conversations_;

    int begun_ = 0;  // conversations
    int open_ = 0;   // requests
    std::set<Turn> waiting_;
    std::vector<Turn> taken_;
    std::vector<Timing> timings_;
};

}  // namespace halfbyte::bench
