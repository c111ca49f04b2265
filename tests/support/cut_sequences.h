#pragma once

// Gives a recurrent layer the same tokens in many ways, and expects the same bits each time.

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "device/check/recurrent_inputs.h"

namespace halfbyte {

/// Several readers of one text share each step. Each cuts it at random, adds drafts that turn out
/// wrong, takes snapshots and goes on from them.
class CutSequences {
public:
    CutSequences(Backend& backend, const RecurrentShape& shape, int length)
        : backend_(backend),
          length_(length),
          layer_(backend, shape, kReaders * (length + kUnsettled), kReaders * kStatesOfReader),
          inputs_{layer_.projected, layer_.args.decays, layer_.args.strengths},
          output_(backend.allocate<float>(layer_.projected.rows, shape.heads * shape.value_width)) {
        for (const Floats& input : inputs_) {
            tokens_.push_back(backend.download(input));
        }
        std::vector<std::int32_t> positions(length);
        std::iota(positions.begin(), positions.end(), 0);
        layer_.run(0, positions, {{.rows = length, .settled = length}}, output_);
        wanted_ = backend.download(output_.first_rows(length));
    }

    void expect_the_same_bits(int steps) {
        for (int step = 0; step < steps; ++step) {
            rows_.clear();
            std::vector<op::Run> runs;
            runs.reserve(kReaders);
            for (int reader = 0; reader < kReaders; ++reader) {
                runs.push_back(next_run(readers_[reader], reader * kStatesOfReader));
            }
            std::ranges::shuffle(runs, random_);
            run(runs);

            const std::vector<float> got = backend_.download(output_.first_rows(std::ssize(rows_)));
            const std::size_t width = output_.width;
            for (std::size_t i = 0; i < rows_.size(); ++i) {
                const auto [position, token] = rows_[i];
                ASSERT_TRUE(token != position ||
                            std::memcmp(&got[i * width], &wanted_[position * width],
                                        sizeof(float) * width) == 0)
                    << "step " << step << ", row " << i << ", position " << position;
            }
        }
        EXPECT_GT(snapshots_resumed_, 0);
    }

private:
    static constexpr int kReaders = 3;
    static constexpr int kStatesOfReader = 1 + op::kSnapshotsOfRun;
    static constexpr int kUnsettled = RecurrentInputs::kMostUnsettled;

    struct Reader {
        int state = 0;
        int held = 0;
        int accepted = 0;
    };

    struct Row {
        int position = 0;
        int token = 0;  // the row of the inputs that it has. Those past the text are wrong drafts
    };

    int between(int least, int most) {
        return least + static_cast<int>(random_() % (most - least + 1));
    }

    op::Run next_run(Reader& reader, int first_state) {
        if (reader.accepted == length_) {
            reader = {};
        }
        const int start = reader.accepted;
        const int right = between(1, std::min(length_ - start, between(0, 3) == 0 ? length_ : 3));
        const int rows = right + between(0, 1) * between(0, kUnsettled - 1);
        const int settled =
            between(std::max(reader.held, start + rows - kUnsettled), start + right);

        op::Run run = {static_cast<int>(rows_.size()), rows, first_state + reader.state,
                       reader.held, settled - start};
        for (int row = 0; row < rows; ++row) {
            const int wrong = between(length_ + kUnsettled, 2 * length_ + kUnsettled);
            rows_.push_back({start + row, row < right ? start + row : wrong});
        }

        Reader next = {reader.state, settled, start + right};
        for (int i = 0; i < op::kSnapshotsOfRun; ++i) {
            const int state = (reader.state + 1 + i) % kStatesOfReader;
            const int position = between(reader.held - 1, start + rows);
            if (between(0, 2) == 0) {
                run.snapshots[i] = {position, first_state + state};
                if (position >= reader.held && position <= settled && between(0, 2) == 0) {
                    next = {state, position, position};
                }
            }
        }
        snapshots_resumed_ += next.state != reader.state ? 1 : 0;
        reader = next;
        return run;
    }

    void run(const std::vector<op::Run>& runs) {
        for (std::size_t part = 0; part < inputs_.size(); ++part) {
            const int width = inputs_[part].width;
            std::vector<float> values;
            for (const Row& row : rows_) {
                const auto first = tokens_[part].begin() + row.token * width;
                values.insert(values.end(), first, first + width);
            }
            backend_.upload(values, inputs_[part]);
        }
        std::vector<std::int32_t> positions(rows_.size());
        std::ranges::transform(rows_, positions.begin(), &Row::position);
        layer_.run(0, positions, runs, output_);
    }

    Backend& backend_;
    int length_;
    RecurrentInputs layer_;
    std::array<Floats, 3> inputs_;
    Floats output_;
    std::vector<std::vector<float>> tokens_;  // of each of `inputs_`
    std::vector<float> wanted_;

    std::mt19937 random_{11};
    std::array<Reader, kReaders> readers_;
    std::vector<Row> rows_;
    int snapshots_resumed_ = 0;
};

}  // namespace halfbyte
