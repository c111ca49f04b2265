#include "device/cpu/pooling.h"

#include <algorithm>

#include "device/host/host_view.h"

namespace halfbyte {
namespace {

/// Returns how many there are, which is none unless the row makes an entry.
int list_pooled_tokens(const op::Pool& args, int row, PooledToken* tokens) {
    const Batch& batch = args.batch;
    const RowContext context(batch, row);
    const int ratio = args.ratio();
    if ((context.length() - batch.first_key) % ratio != 0 ||
        (batch.read_only && value_at(batch.read_only, row) != 0)) {
        return 0;
    }

    const int heads = args.values.shape.heads;
    const int first = context.length() - heads * ratio;
    int count = 0;
    for (int i = std::max(batch.first_key - first, 0); i < heads * ratio; ++i) {
        const std::int64_t slot = context.slot(first + i);
        const int head = i / ratio;
        tokens[count++] = {at(args.values, slot, head), at(args.gates, slot, head),
                           &at(args.bias, i % ratio)[head * args.output.width]};
    }
    return count;
}

}  // namespace

void pool_entries(Machine& machine, const op::Pool& args) {
    ensure(args.values.shape.format == CacheFormat::bf16 &&
               args.gates.shape.format == CacheFormat::bf16 && args.output.width % kBlock == 0,
           "a CPU pools whole blocks of BF16");
    const int most_tokens = args.values.shape.heads * args.ratio();
    machine.workspace.clear();
    auto* lists = machine.workspace.take<PooledToken>(machine.pool.threads() * most_tokens);

    machine.pool.run(args.batch.rows(), [&](int row, int thread) {
        PooledToken* tokens = lists + thread * most_tokens;
        const auto output = at(args.output, row);
        if (const int count = list_pooled_tokens(args, row, tokens); count > 0) {
            machine.kernels.pool(tokens, count, args.output.width, output.data());
        } else {
            std::ranges::fill(output, 0);
        }
    });
}

}  // namespace halfbyte
