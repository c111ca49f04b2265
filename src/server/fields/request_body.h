#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/json.h"
#include "base/meter.h"
#include "server/fields/field.h"
#include "server/request_limits.h"

namespace halfbyte {

/// A request's parsed body, and the account of all that is made from it.
class RequestBody {
public:
    /// Throws unless `text` is a JSON object that is within the limits and the budget.
    RequestBody(std::string_view text, const Limits& limits, const Requester& requester = {});
    RequestBody(const RequestBody&) = delete;
    RequestBody& operator=(const RequestBody&) = delete;
    ~RequestBody();

    Field root() { return {json_.get(), "", this}; }

    /// Of its tree.
    std::size_t bytes() const { return tree_bytes_; }

private:
    friend class Field;

    /// Adds the tree's size to `tally`, which must stay in proportion to the body.
    Json parse(std::string_view text, int max_depth, std::size_t& tally);
    void check_growth(std::size_t bytes, std::size_t floor) const;

    std::size_t text_bytes_;
    int growth_;
    Meter meter_;
    std::size_t tree_bytes_ = 0;
    std::size_t inner_bytes_ = 0;  // of the trees of JSON in its strings
    std::size_t template_values_ = 0;
    std::unique_ptr<Json> json_;
};

}  // namespace halfbyte
