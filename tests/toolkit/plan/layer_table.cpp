#include "toolkit/plan/layer_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "device/trace/random_data.h"

namespace halfbyte::plan {
namespace {

constexpr double kBf16Bytes = 2;

/// Of one value, with its share of an MX block's scale.
double bytes_in(Encoding encoding) {
    return gpu::encoded_value_bytes(encoding, kMxBlock) / double{kMxBlock} +
           (encoding == Encoding::bf16 ? 0 : 1.0 / kMxBlock);
}

double bytes_in(const Matrix& matrix) {
    return 1.0 * matrix.rows *
           MatrixShape{matrix.format, matrix.rows, matrix.columns, kCacheScaleWidth}.row_bytes();
}

}  // namespace

void LayerTable::add_column(GpuDryRun& dry_run, const Workload& step) {
    const int rows = columns_.emplace_back(step.streams * step.stream_rows());
    const std::vector<LaunchedOp>& ops = dry_run.launched();
    const auto indexer = std::find_if(ops.rbegin(), ops.rend(), part_of<op::SelectKeys>);
    const auto first = std::find_if(indexer, ops.rend(), part_of<op::FeedForward>).base();
    const auto last = std::find_if(first, ops.end(), part_of<op::FeedForward>);

    const std::array linears = {"q_a, kv_a and the indexer's keys", "q_b and the indexer's queries",
                                "o_proj"};
    const std::array heads = {"Absorbing queries", "Expanding values"};
    std::size_t linears_met = 0;
    std::size_t heads_met = 0;

    add_exchange(*first, rows);
    for (const LaunchedOp& launched : std::span(first, last)) {
        if (part_of<op::Linear>(launched) != nullptr) {
            add_linears(launched, linears.at(linears_met++), rows);
        } else if (part_of<op::HeadLinear>(launched) != nullptr) {
            add_heads(launched, heads.at(heads_met++), rows);
        } else if (part_of<op::Attend>(launched) != nullptr) {
            add_attention(launched, dry_run.work(launched.parts.back()), rows);
        } else if (part_of<op::SelectKeys>(launched) != nullptr) {
            add_indexer(launched, dry_run.work(launched.parts.back()), step);
        }
    }
    add_experts(*last, rows);
}

/// On the links. At the least, a rank sends its parts to those that add them, and its sums to all.
void LayerTable::add_exchange(const LaunchedOp& launched, int rows) {
    const op::RmsNorm& norm = *part_of<op::RmsNorm>(launched);
    const double share = kBf16Bytes * rows * norm.input.width / norm.peers.count;
    Bytes bytes = {.least = 2 * (norm.peers.count - 1) * share};
    for (const gpu::Meeting& meeting : launched.launches.front().meetings) {
        bytes.moved += meeting.bytes;
    }
    add_cell("Exchange and norm", launched.launches.front(), bytes);
}

/// Each tile of rows loads the weights, and each tile of outputs the rows. This leaves the least
/// input to the caller, since products may share theirs.
void LayerTable::add_product(const gpu::CountedLaunch& launch, const Matrix& matrix, int rows,
                             Bytes& bytes) const {
    const gpu::Tile& tile = traits_of(device_.chip, launch.kernel).tile;
    const double input = bytes_in(gpu::input_of(tile.reader)) * rows * matrix.columns;
    const double output = kBf16Bytes * rows * matrix.rows;
    bytes.moved += bytes_in(matrix) * divide_up(rows, tile.rows) +
                   input * divide_up(matrix.rows, tile.outputs) + output;
    bytes.least += (rows > 0 ? bytes_in(matrix) : 0) + output;
}

void LayerTable::add_linears(const LaunchedOp& launched, const std::string& name, int rows) {
    Bytes bytes = {.least = kBf16Bytes * rows * part_of<op::Linear>(launched)->input.width};
    for (const AnyOp& part : launched.parts) {
        if (const auto* linear = std::get_if<op::Linear>(&part)) {
            add_product(launched.launches.front(), *linear->matrix, rows, bytes);
        }
    }
    add_cell(name, launched.launches.front(), bytes);
}

void LayerTable::add_heads(const LaunchedOp& launched, const std::string& name, int rows) {
    Bytes bytes;
    for (const Matrix* matrix : part_of<op::HeadLinear>(launched)->matrices) {
        add_product(launched.launches.front(), *matrix, rows, bytes);
        bytes.least += kBf16Bytes * rows * matrix->columns;
    }
    add_cell(name, launched.launches.front(), bytes);
}

/// Each row loads its own keys. Blocks that share a row write out every split, and one reads them.
void LayerTable::add_attention(const LaunchedOp& launched, const Work& work, int rows) {
    const op::Attend& args = *part_of<op::Attend>(launched);
    const gpu::CountedLaunch& launch = launched.launches.front();
    const int widths = args.queries.width + args.output.width;
    const double keys = work.all_multiply_adds() / args.queries.heads / widths;
    const double token_bytes =
        args.keys.front().shape.token_bytes() + args.keys.back().shape.token_bytes();
    const double split_bytes = 2.0 * sizeof(float) * args.output.heads * args.output.width;

    const double moved = keys * token_bytes + kBf16Bytes * rows * args.queries.heads * widths +
                         (launch.grid.x > 1 ? keys / gpu::kSplitKeys * split_bytes : 0);
    add_cell("Attention", launch, {moved, work.bytes});
}

/// Up to eight rows of a sequence share each key. Selection reads the scores twice at this depth.
void LayerTable::add_indexer(const LaunchedOp& launched, const Work& work, const Workload& step) {
    const op::SelectKeys& args = *part_of<op::SelectKeys>(launched);
    const int rows = step.streams * step.stream_rows();
    const int ranks = launched.launches.back().meetings.empty() ? 1 : args.peers.count;
    const double scores =
        work.all_multiply_adds() / args.queries.heads / args.queries.width / ranks;
    const double key_bytes = args.keys.shape.token_bytes();
    const double distinct_keys =
        1.0 * step.streams * (step.depth + step.stream_rows()) / std::min(ranks, step.streams);

    const double queries = kBf16Bytes * rows * args.queries.heads * args.queries.width / ranks;
    const double written = sizeof(float) * scores;
    const double selected = 1.0 * sizeof(int) * rows * args.selected.width;
    add_cell("Scoring keys", launched.launches.front(),
             {scores / std::min(step.stream_rows(), 8) * key_bytes + queries + written,
              distinct_keys * key_bytes + queries + written});
    add_cell("Selecting keys", launched.launches.back(),
             {2 * written + selected, written + selected});
}

void LayerTable::add_experts(const LaunchedOp& launched, int rows) {
    const op::FeedForward& args = *part_of<op::FeedForward>(launched);
    const auto experts = static_cast<int>(args.experts.size());
    std::vector<int> rows_of_each(experts);
    for (const std::int32_t expert : random_routes(rows, experts, args.chosen.width, 0)) {
        ++rows_of_each[expert];
    }
    rows_of_each.push_back(rows);  // the shared one

    // A gate and its up matrix lie side by side in a block, and their results are half as many.
    const op::Mlp& mlp = args.experts.front();
    const Matrix both({mlp.gate->format, 2 * mlp.gate->rows, mlp.gate->columns});
    const double input = bytes_in(
        gpu::input_of(traits_of(device_.chip, launched.launches.at(1).kernel).tile.reader));
    Bytes hidden = {.least = input * rows * both.columns};
    Bytes down;
    for (const int count : rows_of_each) {
        add_product(launched.launches.at(1), both, count, hidden);
        add_product(launched.launches.at(2), *mlp.down, count, down);
        const double unwritten = (2 * kBf16Bytes - input) * count * mlp.down->columns;
        hidden = {hidden.moved - unwritten, hidden.least - unwritten};
        down.least += input * count * mlp.down->columns;
    }

    add_linears(launched, "Router", rows);
    add_cell("Experts' gate and up", launched.launches.at(1), hidden);
    add_cell("Experts' down", launched.launches.at(2), down);
}

/// Shared memory and threads limit the blocks that a compute unit holds.
void LayerTable::add_cell(const std::string& name, const gpu::CountedLaunch& launch, Bytes bytes) {
    const int unit_bytes = device_.chip == gpu::Chip::sm_90 ? 228 << 10 : 160 << 10;
    const int of_unit = std::min(unit_bytes / traits_of(device_.chip, launch.kernel).shared_bytes,
                                 2048 / launch.threads);
    const std::int64_t resident =
        std::min<std::int64_t>(launch.blocks(), std::int64_t{of_unit} * device_.compute_units);

    if (!cells_.contains(name)) {
        names_.push_back(name);
    }
    const char* emphasis = 2 * launch.blocks() < device_.compute_units ? "**" : "";
    cells_[name].push_back(fmt::format("{0}{1}{0}; {2}; {3:.1f}", emphasis, launch.blocks(),
                                       resident * launch.threads / lanes_of(device_.chip),
                                       bytes.moved / bytes.least));
}

std::string LayerTable::markdown() const {
    std::string text =
        fmt::format("| {} | {} |\n|---|", name_of(device_.chip), fmt::join(columns_, " | "));
    for (std::size_t column = 0; column < columns_.size(); ++column) {
        text += "---|";
    }
    for (const std::string& name : names_) {
        text += fmt::format("\n| {} | {} |", name, fmt::join(cells_.at(name), " | "));
    }
    return text;
}

}  // namespace halfbyte::plan
