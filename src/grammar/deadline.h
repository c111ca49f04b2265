#pragma once

#include <chrono>

#include "base/error.h"

namespace halfbyte::grammar {

/// Compiling has run out of time. Unlike a fault in one keyword, this is never passed over.
class OutOfTime : public Error {
public:
    using Error::Error;
};

class Deadline {
public:
    explicit Deadline(std::chrono::milliseconds limit) : limit_(limit) {}

    bool has_passed() const { return std::chrono::steady_clock::now() - start_ >= limit_; }

    void check() const {
        if (has_passed()) {
            throw OutOfTime(fmt::format("compiling the grammar takes more than the limit of {} ms",
                                        limit_.count()));
        }
    }

private:
    std::chrono::milliseconds limit_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace halfbyte::grammar
