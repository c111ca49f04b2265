// Hyper-connections.

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

struct StreamSizes {
    int rows = 0;
    int streams = 0;
    int width = 0;

    std::string name() const { return fmt::format("{} rows of {}x{}", rows, streams, width); }
};

/// Ops write in place, so each run gets a copy of its rows.
Floats copy_of_rows(Backend& backend, const Floats& all, int first, int count) {
    return backend.constant(backend.download(all.row_range(first, count)), all.width);
}

/// Without its tensors of rows.
op::ReadStreams stream_reading(CaseInputs& make, const StreamSizes& sizes, int logits) {
    const int width = sizes.streams * sizes.width;
    return {.projection =
                logits > 0 ? make.floats(logits, width, 4 / std::sqrt(1.0F * width)) : Floats{},
            .scales = make.floats(1, logits > sizes.streams ? 3 : 1),
            .offsets = make.floats(1, std::max(logits, 1)),
            .norm_epsilon = 0.1F,
            .epsilon = 0.01F,  // both so large that they show
            .rounds = sizes.streams == op::kMostStreams ? 20 : 2};
}

enum class StreamWrite { mixes, fills, adds };

OpCase write_streams_case(const StreamSizes& sizes, StreamWrite kind) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const int width = sizes.streams * sizes.width;
        const bool fills = kind == StreamWrite::fills;
        const op::WriteStreams all = {
            .update = fills ? make.floats(sizes.rows, sizes.width)
                            : make.activations(sizes.rows, sizes.width),
            .mixing = kind == StreamWrite::mixes
                          ? make.floats(sizes.rows, op::mixing_width(sizes.streams))
                          : Floats{},
            .streams = make.floats(sizes.rows, width, fills ? kNan : 1),
            .adds = kind == StreamWrite::adds};

        return [=, &backend](int first, int count) {
            const Floats streams = copy_of_rows(backend, all.streams, first, count);
            op::WriteStreams args = all.row_range(first, count);
            args.streams = streams.split_heads(sizes.streams);
            backend.run(args);
            return backend.download(streams);
        };
    };
    constexpr std::array kNames = {"mix", "fill", "add to"};
    return {fmt::format("{} streams, {}", kNames.at(static_cast<std::size_t>(kind)), sizes.name()),
            sizes.rows, kFloatError, false, prepare};
}

/// Gives the mixing alone if there is one, since the wide sum would hide its errors.
OpCase read_streams_case(const StreamSizes& sizes, int logits, bool large = false) {
    const bool mixes = logits > sizes.streams;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const op::ReadStreams reading = stream_reading(make, sizes, logits);
        const Floats streams = make.floats(sizes.rows, sizes.streams * sizes.width);

        return [=, &backend](int first, int count) {
            op::ReadStreams args = reading;
            args.streams = streams.row_range(first, count).split_heads(sizes.streams);
            args.mixing = mixes ? backend.allocate<float>(count, logits - sizes.streams) : Floats{};
            args.output = backend.allocate<float>(count, sizes.width);
            backend.run(args);
            return backend.download(mixes ? args.mixing : args.output);
        };
    };
    return {fmt::format("read streams by {} logits, {}", logits, sizes.name()), sizes.rows,
            kFloatError, large, prepare};
}

/// With `converts`, a product reads the norm's output in its own format.
OpCase pass_streams_case(const StreamSizes& sizes, int parts, bool converts) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const int mixing_width = op::mixing_width(sizes.streams);
        const op::ReadStreams reading = stream_reading(make, sizes, sizes.streams + mixing_width);
        const Floats all_streams = make.floats(sizes.rows, sizes.streams * sizes.width);
        const Floats all_mixing = make.floats(sizes.rows, mixing_width);
        const Floats all_parts = make.floats(sizes.rows, sizes.width);
        const Floats weight = make.floats(1, sizes.width);
        const Matrix* next = converts ? make.matrix(WeightFormat::mxfp4, 16, sizes.width) : nullptr;

        return [=, &backend](int first, int count) {
            const std::vector<Floats> addends(parts, all_parts.row_range(first, count));
            const Floats streams = copy_of_rows(backend, all_streams, first, count);
            const Floats update = backend.allocate<float>(count, sizes.width);
            op::ReadStreams read = reading;
            read.streams = streams.split_heads(sizes.streams);
            read.mixing = copy_of_rows(backend, all_mixing, first, count);
            read.output = backend.allocate<float>(count, sizes.width);
            const op::RmsNorm norm = {
                .input = read.output,
                .weight = weight,
                .epsilon = 0.1F,
                .output = converts ? backend.allocate_activations(count, sizes.width)
                                   : backend.allocate<float>(count, sizes.width),
                .converted = {backend.allocate_activations(count, sizes.width), next}};
            backend.run(op::PassStreams{
                {addends, update}, {update, read.mixing, read.streams}, read, norm});

            if (!converts) {
                return side_by_side(backend, {streams, read.mixing, norm.output});
            }
            const Floats product = backend.allocate<float>(count, next->rows);
            backend.run(op::Linear{norm.output, next, {}, product, norm.converted});
            return backend.download(product);
        };
    };
    // BF16 on the way tips a few values over to the next MX code.
    return {fmt::format("pass streams with {} part(s){}, {}", parts,
                        converts ? ", then linear MXFP4" : "", sizes.name()),
            sizes.rows, converts ? 5 * kInt8Error : kFloatError, false, prepare};
}

}  // namespace

std::vector<OpCase> stream_cases() {
    using enum StreamWrite;
    return {
        write_streams_case({11, 4, 1056}, mixes),
        write_streams_case({3, 3, 64}, mixes),
        write_streams_case({3, 4, 64}, fills),
        write_streams_case({3, 2, 160}, adds),
        read_streams_case({9, 4, 1056}, 24),
        read_streams_case({3, 3, 64}, 15),
        read_streams_case({3, 1, 32}, 3),
        read_streams_case({5, 4, 160}, 4),
        read_streams_case({3, 3, 96}, 0),
        read_streams_case({150, 4, 7168}, 24, true),
        pass_streams_case({2, 4, 7168}, 1, false),
        pass_streams_case({67, 4, 416}, 2, false),  // a block takes several turns
        pass_streams_case({3, 2, 64}, 0, false),
        pass_streams_case({9, 4, 96}, 1, true),
    };
}

}  // namespace halfbyte
