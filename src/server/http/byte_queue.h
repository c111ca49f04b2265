#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <utility>

namespace halfbyte {

/// Bytes in order, kept in the pieces that they came in, so that no large piece is ever copied.
class ByteQueue {
public:
    bool empty() const { return pieces_.empty(); }
    std::size_t size() const { return size_; }

    /// The memory that they take.
    std::size_t held_bytes() const { return held_; }

    void add(std::string bytes) {
        if (bytes.empty()) {
            return;
        }
        size_ += bytes.size();
        if (!empty() && pieces_.back().size() + bytes.size() <= kJoinedBytes) {
            held_ -= cost(pieces_.back());
            pieces_.back() += bytes;
        } else {
            pieces_.push_back(std::move(bytes));
        }
        held_ += cost(pieces_.back());
    }

    /// What is left of the first piece.
    std::string_view front() const {
        return empty() ? std::string_view() : std::string_view(pieces_.front()).substr(used_);
    }

    /// At most those of `front`.
    void drop(std::size_t bytes) {
        size_ -= bytes;
        used_ += bytes;
        if (used_ == pieces_.front().size()) {
            held_ -= cost(pieces_.front());
            pieces_.pop_front();
            used_ = 0;
        }
    }

    std::string take_all() {
        std::string all;
        all.reserve(size_);
        for (; !empty(); drop(front().size())) {
            all += front();
        }
        return all;
    }

private:
    static constexpr std::size_t kJoinedBytes = 16 << 10;
    static constexpr std::size_t kPieceOverhead = 96;

    static std::size_t cost(const std::string& piece) { return piece.capacity() + kPieceOverhead; }

    std::list<std::string> pieces_;
    std::size_t used_ = 0;  // of the first
    std::size_t size_ = 0;
    std::size_t held_ = 0;
};

}  // namespace halfbyte
