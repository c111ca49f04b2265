#include "device/trace/work.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

namespace halfbyte {
namespace {

Arithmetic arithmetic_of(WeightFormat format) {
    using enum WeightFormat;
    if (format == f32 || format == f16) {
        return Arithmetic::f32;
    }
    return format == bf16 || format == fp8 ? Arithmetic::bf16 : Arithmetic::int8;
}

double row_bytes(const Matrix& matrix) {
    constexpr int kUsualFp8Block = 128;
    return MatrixShape{matrix.format, matrix.rows, matrix.columns, kUsualFp8Block}.row_bytes();
}

template <class Value>
double bytes_of(const Tensor<Value>& tensor) {
    const double bytes = tensor.format == Encoding::f32 ? sizeof(Value) : value_room(tensor.format);
    return bytes * tensor.rows * tensor.heads * tensor.width;
}

template <class... Tensors>
Work touching(const Tensors&... tensors) {
    return {(bytes_of(tensors) + ...)};
}

void add_product(const Matrix* matrix, double rows, Work& work) {
    if (rows > 0) {
        work.bytes += matrix->rows * row_bytes(*matrix);
        work.multiply_adds[arithmetic_of(matrix->format)] += rows * matrix->rows * matrix->columns;
    }
}

void add_mlp(const op::Mlp& mlp, int rows, Work& work) {
    for (const Matrix* matrix : {mlp.gate, mlp.up, mlp.down}) {
        add_product(matrix, rows, work);
    }
    work.bytes += rows > 0 ? touching(mlp.gate_bias, mlp.up_bias, mlp.down_bias).bytes : 0;
}

struct KeyCounts {
    double read = 0;      // by all rows together
    double distinct = 0;  // at most: different rows may select the same
};

/// `keys_read(row, seen)` says how many a row reads, of the number that it sees.
template <class KeysRead>
KeyCounts count_keys(const Batch& batch, int window, Backend& device, const KeysRead& keys_read) {
    const std::vector<std::int32_t> positions = device.download(batch.positions);
    const std::vector<std::int32_t> first_pages = device.download(batch.first_pages);

    struct Sequence {
        double read = 0;
        int first = std::numeric_limits<int>::max();
        int end = 0;
    };
    std::map<int, Sequence> sequences;
    for (int row = 0; row < batch.rows(); ++row) {
        Sequence& sequence = sequences[first_pages[row]];
        const int seen = positions[row] + 1 - batch.first_key;
        const int read = keys_read(row, seen);
        sequence.read += read;
        sequence.first = std::min(sequence.first, window > 0 ? seen - read : 0);
        sequence.end = std::max({sequence.end, seen, read});
    }

    KeyCounts counts;
    for (const auto& [first_page, sequence] : sequences) {
        counts.read += sequence.read;
        counts.distinct += std::min<double>(sequence.read, sequence.end - sequence.first);
    }
    return counts;
}

struct Counter {
    Backend& device;

    Work operator()(const op::StageTokens& args) const { return touching(args.tokens); }
    Work operator()(const op::RecallTokens& args) const { return touching(args.tokens); }
    Work operator()(const op::LayerNorm& args) const { return touching(args.values); }
    Work operator()(const op::RopeAngles& args) const { return touching(args.output); }
    Work operator()(const op::Rotate& args) const { return touching(args.input, args.angles); }
    Work operator()(const op::Route& args) const { return touching(args.logits); }
    Work operator()(const op::Sample& args) const { return touching(args.logits); }
    Work operator()(const op::KeepSamples& args) const { return touching(args.picks); }
    Work operator()(const op::Accept& args) const { return touching(args.chains); }
    Work operator()(const op::ReadClock& args) const { return touching(args.output); }

    Work operator()(const op::LocateEntries& args) const { return touching(args.last_entries); }
    Work operator()(const op::ListKeys& args) const { return touching(args.slots); }

    Work operator()(const op::Gate& args) const {
        return touching(args.input, args.gates, args.output);
    }

    Work operator()(const op::Pool& args) const {
        const double token_bytes = args.values.shape.token_bytes() + args.gates.shape.token_bytes();
        return {args.batch.rows() * token_bytes + bytes_of(args.output)};
    }

    Work operator()(const op::WriteStreams& args) const {
        const int passes = args.mixing || args.adds ? 2 : 1;
        return {bytes_of(args.update) + passes * bytes_of(args.streams)};
    }

    Work operator()(const op::ReadStreams& args) const {
        Work work = touching(args.streams, args.projection, args.output);
        work.multiply_adds[Arithmetic::f32] =
            1.0 * args.streams.rows * args.projection.rows * args.projection.width;
        return work;
    }

    /// A row decays the state, reads it twice and adds to it.
    Work operator()(const op::DeltaRule& args) const {
        Work work = touching(args.queries.input, args.keys.input, args.values.input, args.decays,
                             args.output);
        for (const op::Run& run : device.download(args.runs)) {
            work.bytes += run.rows > 0 ? 2 * bytes_of(args.matrices.first_rows(1)) : 0;
            work.multiply_adds[Arithmetic::f32] += 4.0 * run.rows * args.matrices.width;
        }
        return work;
    }

    Work operator()(const op::RmsNorm& args) const {
        // An addend is as large as the output. A recorded call can no longer look at them.
        const bool in_place = args.output.memory == args.input.memory;
        const std::size_t others = args.addends.size() * args.peers.count + (in_place ? 0 : 1);
        return {bytes_of(args.input) + others * bytes_of(args.output) + bytes_of(args.weight)};
    }

    Work operator()(const op::Sum& args) const {
        return {(args.parts.size() + 1) * bytes_of(args.output)};
    }

    Work operator()(const op::GatherRows& args) const {
        return {2 * bytes_of(args.input.first_rows(1)) * args.rows.rows};
    }

    Work operator()(const op::Embed& args) const {
        return {args.tokens.rows * row_bytes(*args.table) + bytes_of(args.output)};
    }

    Work operator()(const op::Store& args) const {
        return {bytes_of(args.values) + args.batch.rows() * args.cache.shape.token_bytes()};
    }

    Work operator()(const op::Linear& args) const {
        Work work = touching(args.input, args.output);
        add_product(args.matrix, args.input.rows, work);
        return work;
    }

    Work operator()(const op::HeadLinear& args) const {
        Work work = touching(args.input, args.output);
        for (const Matrix* matrix : args.matrices) {
            add_product(matrix, args.input.rows, work);
        }
        return work;
    }

    Work operator()(const op::FeedForward& args) const {
        Work work = touching(args.input, args.output);
        if (args.shared != nullptr) {
            add_mlp(*args.shared, args.input.rows, work);
        }
        if (!args.experts.empty()) {
            std::vector<int> rows(args.experts.size() * args.expert_sets);
            for (const std::int32_t expert : device.download(args.chosen)) {
                if (expert != op::kNoExpert) {
                    ++rows[expert];
                }
            }
            for (std::size_t expert = 0; expert < args.experts.size(); ++expert) {
                add_mlp(args.experts[expert], rows[args.first_expert() + expert], work);
            }
        }
        return work;
    }

    /// A row that may keep every key scores none.
    Work operator()(const op::SelectKeys& args) const {
        const KeyCounts keys = count_keys(args.batch, 0, device, [&](int /*row*/, int seen) {
            return seen > args.selected.width ? seen : 0;
        });

        Work work = touching(args.selected);
        if (keys.read > 0) {
            work.bytes += bytes_of(args.queries) + keys.distinct * args.keys.shape.token_bytes();
        }
        work.multiply_adds[Arithmetic::bf16] = keys.read * args.queries.heads * args.queries.width;
        return work;
    }

    Work operator()(const op::Attend& args) const {
        const auto counts = args.counts ? device.download(args.counts) : std::vector<int>{};
        const KeyCounts keys = count_keys(args.batch, args.window, device, [&](int row, int seen) {
            // A dry run leaves the counts at zero, and gets the bound below.
            if (args.counts && counts[row] > 0) {
                return counts[row];
            }
            const int most = args.selected ? args.selected.width : args.window;
            return most > 0 ? std::min(seen, most) : seen;
        });

        Work work = touching(args.queries, args.output);
        work.bytes += keys.distinct * args.values.shape.token_bytes();
        for (const Cache& part : args.keys) {
            if (part.memory != args.values.memory) {
                work.bytes += keys.distinct * part.shape.token_bytes();
            }
        }
        work.multiply_adds[Arithmetic::bf16] =
            keys.read * args.queries.heads * (args.queries.width + args.output.width);
        return work;
    }
};

}  // namespace

double Work::all_multiply_adds() const {
    return std::reduce(multiply_adds.values.begin(), multiply_adds.values.end());
}

Work& Work::operator+=(const Work& other) {
    bytes += other.bytes;
    for (const Arithmetic kind : kArithmetics) {
        multiply_adds[kind] += other.multiply_adds[kind];
    }
    return *this;
}

double Peaks::arithmetic_seconds(const Work& work, Arithmetic kind) const {
    return multiply_adds[kind] > 0 ? work.multiply_adds[kind] / multiply_adds[kind] : 0;
}

double Peaks::arithmetic_seconds(const Work& work) const {
    double seconds = 0;
    for (const Arithmetic kind : kArithmetics) {
        seconds += arithmetic_seconds(work, kind);
    }
    return seconds;
}

double Peaks::least_seconds(const Work& work) const {
    return std::max(memory_seconds(work), arithmetic_seconds(work));
}

Work work_of(const AnyOp& call, Backend& device) {
    return std::visit(Counter{device}, call);
}

}  // namespace halfbyte
