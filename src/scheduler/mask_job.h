#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "scheduler/request.h"

namespace halfbyte {

struct MaskResult {
    RequestId request{};
    std::vector<SharedMask> masks;  // as `Matcher::masks` gives them
    std::optional<std::string> error;
    std::exception_ptr refusal;  // as in `Update`
};

/// The masks that a request needs before it can sample again. A client decides what they cost, so
/// the scheduler hands the work out. A request has one job at most, and any thread may do it.
struct MaskJob {
    RequestId request{};
    std::string client;  // for fair queuing: the tenant, or without tenants the request
    std::shared_ptr<Matcher> matcher;
    std::stop_token ended;        // the request has ended, and needs no result
    std::vector<TokenId> tokens;  // of the output, which the matcher has yet to read
    std::vector<TokenId> drafts;

    /// The result, if it takes only a few look-ups.
    std::optional<MaskResult> recall() const;

    /// It may be slow. It does not throw.
    MaskResult run() const;
};

}  // namespace halfbyte
