#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace halfbyte {

/// One holder's part of a total of bytes, which it gives back when it is destroyed, on any thread.
class Allowance {
public:
    using Total = std::shared_ptr<std::atomic<std::size_t>>;

    explicit Allowance(Total total) : total_(std::move(total)) {}
    Allowance(const Allowance&) = delete;
    Allowance& operator=(const Allowance&) = delete;
    ~Allowance() { resize(0); }

    /// Returns how much the other holders have.
    std::size_t resize(std::size_t bytes) {
        const std::size_t before = std::exchange(bytes_, bytes);
        return total_->fetch_add(bytes - before) - before;
    }

private:
    Total total_;
    std::size_t bytes_ = 0;
};

}  // namespace halfbyte
