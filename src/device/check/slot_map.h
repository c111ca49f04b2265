#pragma once

#include <algorithm>
#include <vector>

#include "device/backend.h"

namespace halfbyte {

/// A batch's page tables on the host, to turn the positions of keys into cache slots and back.
class SlotMap {
public:
    SlotMap(Backend& backend, const Batch& batch)
        : page_size_(batch.page_size),
          first_pages_(backend.download(batch.first_pages)),
          tables_(backend.download(batch.page_tables)) {}

    std::int32_t slot(int row, int position) const {
        return tables_.at(first_pages_[row] + position / page_size_) * page_size_ +
               position % page_size_;
    }

    /// `keys` has as many positions for each row.
    std::vector<std::int32_t> slots(std::vector<std::int32_t> keys) const {
        const std::size_t width = keys.size() / first_pages_.size();
        for (std::size_t i = 0; i < keys.size(); ++i) {
            keys[i] = slot(static_cast<int>(i / width), keys[i]);
        }
        return keys;
    }

    int position(int row, std::int32_t slot) const {
        const auto first = tables_.begin() + first_pages_[row];
        const auto page = std::find(first, tables_.end(), slot / page_size_) - first;
        return static_cast<int>(page) * page_size_ + slot % page_size_;
    }

private:
    int page_size_;
    std::vector<std::int32_t> first_pages_;
    std::vector<std::int32_t> tables_;
};

}  // namespace halfbyte
