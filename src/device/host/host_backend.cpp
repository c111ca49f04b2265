#include "device/host/host_backend.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/rounding.h"
#include "base/system.h"
#include "device/host/cache_codec.h"
#include "device/host/host_view.h"

namespace halfbyte {

DeviceMemory* HostBackend::allocate_bytes(std::size_t bytes) {
    return reinterpret_cast<DeviceMemory*>(arena_.allocate(bytes));
}

std::size_t HostBackend::free_bytes() const {
    return available_memory();
}

const Matrix* HostBackend::keep(std::unique_ptr<Matrix> matrix) {
    return matrices_.emplace_back(std::move(matrix)).get();
}

void HostBackend::upload_bytes(std::span<const std::byte> from, DeviceMemory* to,
                               std::size_t offset) {
    std::ranges::copy(from, reinterpret_cast<std::byte*>(to) + offset);
}

void HostBackend::download_bytes(DeviceMemory* from, std::size_t offset, std::span<std::byte> to) {
    std::copy_n(reinterpret_cast<const std::byte*>(from) + offset, to.size(), to.begin());
}

void HostBackend::execute(const AnyOp& call) {
    std::visit([this](const auto& args) { this->compute(args); }, call);
}

void HostBackend::compute(const op::StageTokens& args) {
    for (int row = 0; row < args.batch.rows(); ++row) {
        TokenId& token = value_at(args.tokens, row);
        if (token < 0) {
            token = value_at(args.last_sampled, -1 - token);
        }
        if (!args.batch.read_only || value_at(args.batch.read_only, row) == 0) {
            const RowContext context(args.batch, row);
            value_at(args.history, context.slot(context.position())) = token;
        }
    }
}

void HostBackend::compute(const op::RecallTokens& args) {
    for (int row = 0; row < args.batch.rows(); ++row) {
        const RowContext context(args.batch, row);
        value_at(args.tokens, row) = value_at(args.history, context.slot(context.position()));
    }
}

void HostBackend::compute(const op::Embed& args) {
    for_each_row(args.tokens.rows, [&](int row) {
        const int index = value_at(args.tokens, row) - args.first_token;
        if (index >= 0 && index < args.table->rows) {
            decode_row(args.table, index, at(args.output, row));
            for (float& value : at(args.output, row)) {
                value *= args.scale;
            }
        } else {
            std::ranges::fill(at(args.output, row), 0);
        }
    });
}

std::span<const float> HostBackend::add_parts(std::span<const Floats> parts, int row, int head,
                                              std::span<float> room) {
    constexpr std::size_t kRun = 32;  // of a fixed length and kept apart, so that it vectorises
    if (parts.size() == 1) {
        return at(parts.front(), row, head);
    }
    for (std::size_t first = 0; first < room.size(); first += kRun) {
        std::array<float, kRun> sums{};
        for (const Floats& part : parts) {
            const float* values = &at(part, row, head)[first];
            for (std::size_t i = 0; i < kRun; ++i) {
                sums[i] += values[i];
            }
        }
        std::ranges::copy(sums, &room[first]);
    }
    return room;
}

void HostBackend::for_each_stretch(int rows, int width, FunctionRef<void(int, int, int)> work) {
    constexpr int kStretch = 1 << 16;
    const int stretches = divide_up(width, kStretch);
    for_each_row(rows * stretches, [&](int index) {
        const int first = index % stretches * kStretch;
        work(index / stretches, first, std::min(kStretch, width - first));
    });
}

void HostBackend::compute(const op::Sum& args) {
    const Floats& output = args.output;
    if (args.parts.size() > 1) {
        for_each_row(output.rows, [&](int row) { add_parts(args.parts, row, 0, at(output, row)); });
        return;
    }
    for_each_stretch(output.rows, output.width, [&](int row, int first, int count) {
        std::memmove(&at(output, row)[first], &at(args.parts.front(), row)[first],
                     sizeof(float) * count);
    });
}

void HostBackend::compute(const op::LayerNorm& args) {
    const auto weight = at(args.weight, 0);
    const auto bias = at(args.bias, 0);
    const auto width = static_cast<float>(args.values.width);

    for_each_row(args.values.rows, [&](int row) {
        const auto values = at(args.values, row);
        const float mean = std::accumulate(values.begin(), values.end(), 0.0F) / width;
        float squares = 0;
        for (const float value : values) {
            squares += (value - mean) * (value - mean);
        }
        const float scale = 1 / std::sqrt(squares / width + args.epsilon);
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = (values[i] - mean) * scale * weight[i] + bias[i];
        }
    });
}

void HostBackend::compute(const op::RopeAngles& args) {
    const auto frequencies = at(args.frequencies, 0);

    for_each_row(args.positions.rows, [&](int row) {
        const auto output = at(args.output, row);
        for (std::size_t j = 0; j < frequencies.size(); ++j) {
            // The product is rounded to float32, as it was in training.
            const float angle = static_cast<float>(value_at(args.positions, row)) * frequencies[j];
            output[j] = std::cos(angle) * args.magnitude;
            output[frequencies.size() + j] = std::sin(angle) * args.magnitude;
        }
    });
}

void HostBackend::compute(const op::Rotate& args) {
    const int pairs = args.input.width / 2;
    const int step = args.pairing == RopePairing::adjacent ? 2 : 1;
    const int partner = args.pairing == RopePairing::adjacent ? 1 : pairs;
    const float sign = args.backwards ? -1 : 1;

    for_each_row(args.input.rows, [&](int row) {
        const auto cosines = at(args.angles, row);
        const auto sines = cosines.subspan(pairs);
        for (int head = 0; head < args.input.heads; ++head) {
            const int ahead = std::min(head + 4, args.input.heads - 1);
            prefetch(at(args.input, row, ahead));
            prefetch(at(args.output, row, ahead));

            const auto input = at(args.input, row, head);
            const auto output = at(args.output, row, head);
            for (int j = 0; j < pairs; ++j) {
                const float first = input[j * step];
                const float second = input[j * step + partner];
                const float sine = sign * sines[j];
                output[j * step] = first * cosines[j] - second * sine;
                output[j * step + partner] = second * cosines[j] + first * sine;
            }
        }
    });
}

void HostBackend::compute(const op::Store& args) {
    for_each_row(args.batch.rows(), [&](int row) {
        if (args.batch.read_only && value_at(args.batch.read_only, row) != 0) {
            return;
        }
        const RowContext context(args.batch, row);
        const std::int64_t slot = context.slot(context.position());
        for (int head = 0; head < args.values.heads; ++head) {
            encode_vector(args.cache.shape.format, at(args.values, row, head),
                          at(args.cache, slot, head));
        }
    });
}

void HostBackend::compute(const op::GatherRows& args) {
    for_each_stretch(args.rows.rows, args.input.width, [&](int row, int first, int count) {
        const int to = args.output_rows ? value_at(args.output_rows, row) : row;
        if (to != op::kNoRow) {
            std::memmove(&at(args.output, to)[first],
                         &at(args.input, value_at(args.rows, row))[first], sizeof(float) * count);
        }
    });
}

void HostBackend::compute(const op::KeepSamples& args) {
    for (int row = 0; row < args.picks.rows; ++row) {
        const op::Pick& pick = value_at(args.picks, row);
        if (pick.target == op::kNoTarget && pick.request_slot != op::kNoRequestSlot) {
            value_at(args.last_sampled, pick.request_slot) = value_at(args.picked, row).token.id;
        }
    }
}

void HostBackend::compute(const op::Accept& args) {
    for (int index = 0; index < args.chains.rows; ++index) {
        const op::Chain& chain = value_at(args.chains, index);
        const auto pick = [&](int i) -> const op::Picked& {
            return value_at(args.picked, chain.first_pick + i);
        };

        int accepted = 0;
        while (accepted < chain.drafts && pick(accepted + 1).finite &&
               pick(accepted).token.id == value_at(args.tokens, chain.first_row + accepted + 1)) {
            ++accepted;
        }
        const int row = chain.first_row + accepted;
        value_at(args.last_rows, index) = row;
        value_at(args.next_tokens, index) = pick(accepted).token.id;
        for (int step = 0; step < args.next_positions.rows; ++step) {
            at(args.next_positions, step)[index] = value_at(args.batch.positions, row) + 1 + step;
        }
    }
}

void HostBackend::compute(const op::ReadClock& args) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    value_at(args.output, 0) = std::chrono::duration<double>(now).count();
}

}  // namespace halfbyte
