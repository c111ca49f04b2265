#pragma once

#include <vector>

#include "device/communicator.h"
#include "toolkit/selftest/case_device.h"

namespace halfbyte {

/// Hands the first rank of a sum what the others would, from its own device's memory.
class AbsentPeers final : public Communicator {
public:
    /// Takes every rank's part, and fills `total` with their sum.
    AbsentPeers(CaseDevice& device, std::vector<Floats> parts, const Floats& total)
        : device_(device), parts_(std::move(parts)), total_(total) {
        device.run(op::Sum{parts_, total_});
    }

    const Floats& own_part() const { return parts_.front(); }

    /// A first round brings their parts of the first rows. A second brings the shares of the rows
    /// that each has added up.
    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        const bool is_first_round = outgoing.front().memory == own_part().memory;
        int first = incoming.front().rows;
        for (std::size_t peer = 1; peer < incoming.size(); ++peer) {
            const int rows = incoming[peer].rows;
            incoming[peer] =
                is_first_round ? parts_[peer].first_rows(rows) : total_.row_range(first, rows);
            first += rows;
        }
        device_.wait_for_peers();
        use();
        device_.wait_for_peers();
    }

private:
    CaseDevice& device_;
    std::vector<Floats> parts_;
    Floats total_;
};

}  // namespace halfbyte
