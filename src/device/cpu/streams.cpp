#include "device/cpu/streams.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/rounding.h"
#include "device/host/functions.h"
#include "device/host/host_view.h"
#include "device/host/stream_weights.h"

namespace halfbyte {
namespace {

/// A product is summed stretch by stretch, so this decides its bits.
constexpr int kStretch = 1024;

int stretches_of(const Floats& streams) {
    ensure(streams.heads <= op::kMostStreams && streams.width % kBlock == 0,
           "streams are few, and are whole blocks");
    return divide_up(streams.width, kStretch);
}

int stretch_size(const Floats& streams, int column) {
    return std::min(kStretch, streams.width - column);
}

/// Hands runs of items to the threads, but to no more of them than `multiply_adds` are worth.
void share_items(ThreadPool& pool, int items, std::int64_t multiply_adds,
                 FunctionRef<void(int item)> work) {
    constexpr int kLeastOfTask = 2048;
    const auto tasks =
        std::min<std::int64_t>({items, 4 * pool.threads(), divide_up(multiply_adds, kLeastOfTask)});
    pool.run(static_cast<int>(tasks), [&](std::int64_t task, int /*thread*/) {
        const auto end = static_cast<int>((task + 1) * items / tasks);
        for (auto item = static_cast<int>(task * items / tasks); item < end; ++item) {
            work(item);
        }
    });
}

std::int64_t values_in(const Floats& streams) {
    return std::int64_t{streams.rows} * streams.heads * streams.width;
}

void write_stretch(const Kernels& kernels, const op::WriteStreams& args, int row, int column) {
    const int streams = args.streams.heads;
    std::array<float, op::mixing_width(op::kMostStreams)> weights{};
    std::fill_n(weights.begin(), streams, 1);
    if (args.mixing) {
        std::copy_n(at(args.mixing, row).begin(), op::mixing_width(streams), weights.begin());
    }

    std::array<const float*, 1 + op::kMostStreams> from = {&at(args.update, row)[column]};
    for (int stream = 0; stream < streams; ++stream) {
        from[1 + stream] = &at(args.streams, row, stream)[column];
        weights[streams + stream * streams + stream] += args.adds ? 1 : 0;
    }
    kernels.mix(from.data(), args.mixing || args.adds ? 1 + streams : 1, weights.data(),
                stretch_size(args.streams, column),
                {&at(args.streams, row)[column], streams, args.streams.head_stride});
}

/// `ReadStreams` for some rows. A part of a row is one stretch of one stream, and has a sum for
/// each row of the projection, and then that of its squares.
class StreamReader {
public:
    StreamReader(Machine& machine, const op::ReadStreams& args)
        : machine_(machine),
          args_(args),
          stretches_(stretches_of(args.streams)),
          parts_(args.streams.heads * stretches_),
          logits_(args.projection.rows) {
        machine.workspace.clear();
        sums_ = machine.workspace.take<float>(args.streams.rows * row_sums(args));
    }

    static int row_sums(const op::ReadStreams& args) {
        return args.streams.heads * stretches_of(args.streams) * (args.projection.rows + 1);
    }

    /// A thread keeps a part of the projection in its cache while it goes through the rows. A lone
    /// tile reads the projection from end to end instead, which was a sixth faster on a Zen 3.
    void project() const {
        const int tiles = divide_up(args_.streams.rows, kDotsTileRows);
        const int groups = divide_up(logits_, kDotsTileOutputs);
        const auto project_item = [&](int item) {
            const int part = tiles == 1 ? item % parts_ : item / groups / tiles;
            const int group = tiles == 1 ? item / parts_ : item % groups;
            project_tile(part, item / groups % tiles * kDotsTileRows, group * kDotsTileOutputs);
        };
        share_items(machine_.pool, parts_ * tiles * groups, values_in(args_.streams) * logits_,
                    project_item);
    }

    /// Sinkhorn's rounds take about as long as a stretch, and run beside those.
    void finish() const {
        const int row_items = stretches_ + (args_.mixing ? 1 : 0);
        share_items(machine_.pool, args_.streams.rows * row_items, values_in(args_.streams),
                    [&](int item) {
                        const int row = item / row_items;
                        if (const int stretch = item % row_items; stretch < stretches_) {
                            add_streams(row, stretch * kStretch);
                        } else {
                            find_logits(row, args_.streams.heads, at(args_.mixing, row));
                            make_mixing(args_, at(args_.mixing, row));
                        }
                    });
    }

private:
    float* sums_of(int row, int part) const {
        return sums_ + (row * parts_ + part) * (logits_ + 1);
    }

    void project_tile(int part, int first_row, int first_logit) const {
        const Floats& streams = args_.streams;
        const int stream = part / stretches_;
        const int column = part % stretches_ * kStretch;
        const int size = stretch_size(streams, column);
        const int rows = std::min(kDotsTileRows, streams.rows - first_row);

        machine_.kernels.dots(
            {&at(streams, first_row, stream)[column], rows, streams.row_stride},
            {&at(args_.projection, first_logit)[stream * streams.width + column],
             std::min(kDotsTileOutputs, logits_ - first_logit), args_.projection.row_stride},
            size, {sums_of(first_row, part) + first_logit, rows, parts_ * (logits_ + 1)});

        for (int row = first_row; row < first_row + rows && first_logit == 0; ++row) {
            sums_of(row, part)[logits_] =
                machine_.kernels.sum_of_squares(&at(streams, row, stream)[column], size);
        }
    }

    float total(int row, int index) const {
        float sum = 0;
        for (int part = 0; part < parts_; ++part) {
            sum += sums_of(row, part)[index];
        }
        return sum;
    }

    void find_logits(int row, int first, std::span<float> logits) const {
        const float mean = total(row, logits_) / static_cast<float>(args_.projection.width);
        const float scale = 1 / std::sqrt(mean + args_.norm_epsilon);
        for (int i = 0; i < std::ssize(logits); ++i) {
            logits[i] = stream_logit(args_, first + i, total(row, first + i) * scale);
        }
    }

    void add_streams(int row, int column) const {
        const int streams = args_.streams.heads;
        std::array<float, op::kMostStreams> weights{};
        if (args_.projection) {
            find_logits(row, 0, std::span(weights).first(streams));
        }

        std::array<const float*, op::kMostStreams> from{};
        for (int stream = 0; stream < streams; ++stream) {
            from[stream] = &at(args_.streams, row, stream)[column];
            weights[stream] = args_.projection ? sigmoid(weights[stream]) + args_.epsilon
                                               : 1 / static_cast<float>(streams);
        }
        machine_.kernels.mix(from.data(), streams, weights.data(),
                             stretch_size(args_.streams, column),
                             {&at(args_.output, row)[column], 1});
    }

    Machine& machine_;
    const op::ReadStreams& args_;
    int stretches_;
    int parts_;
    int logits_;
    float* sums_ = nullptr;  // [row][part][logit]
};

}  // namespace

void write_streams(Machine& machine, const op::WriteStreams& args) {
    const int stretches = stretches_of(args.streams);
    share_items(
        machine.pool, args.streams.rows * stretches, values_in(args.streams), [&](int item) {
            write_stretch(machine.kernels, args, item / stretches, item % stretches * kStretch);
        });
}

void read_streams(Machine& machine, const op::ReadStreams& args) {
    // The streams are read twice, so they count towards a wave.
    const int row_values = args.streams.heads * args.streams.width + StreamReader::row_sums(args);
    const auto wave_rows = static_cast<int>(divide_up(kWaveBytes, sizeof(float) * row_values));

    for (int first = 0; first < args.streams.rows; first += wave_rows) {
        const op::ReadStreams wave =
            args.row_range(first, std::min(wave_rows, args.streams.rows - first));
        const StreamReader reader(machine, wave);
        reader.project();
        reader.finish();
    }
}

}  // namespace halfbyte
