#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "device/gpu/driver.h"

namespace halfbyte::gpu {

/// Work that can be put on a stream again. It is one graph, unless a library's calls divide it.
struct Recording {
    using Piece = std::variant<std::unique_ptr<Graph>, std::function<void()>>;

    std::vector<Piece> pieces;
    int launches = 0;
};

/// The recordings that were used last. What it holds depends only on the keys that it was asked
/// for, so ranks that ask alike all replay a step or all record it. They must, since they may meet
/// on the host while they record.
class GraphCache {
public:
    static constexpr std::size_t kMostKept = 256;

    const Recording* find(std::string_view key) {
        const auto found = kept_.find(key);
        if (found == kept_.end()) {
            return nullptr;
        }
        found->second.last_use = ++uses_;
        return &found->second.recording;
    }

    void add(std::string_view key, Recording recording) {
        if (kept_.size() == kMostKept) {
            kept_.erase(std::ranges::min_element(
                kept_, {}, [](const auto& entry) { return entry.second.last_use; }));
        }
        kept_.emplace(key, Kept{std::move(recording), ++uses_});
    }

    void clear() { kept_.clear(); }

private:
    struct Kept {
        Recording recording;
        std::int64_t last_use = 0;
    };

    std::map<std::string, Kept, std::less<>> kept_;
    std::int64_t uses_ = 0;
};

}  // namespace halfbyte::gpu
