#pragma once

#include <cstddef>
#include <string>

#include "base/json.h"
#include "server/reply.h"

namespace halfbyte {

/// For the APIs whose one answer is a list of blocks, a block for each joined part of the output.
/// In a stream each block opens, grows and closes before the next opens.
class BlockFormat : public ReplyFormat {
public:
    LazyText events(const Delta& delta) final;
    std::size_t held_bytes() const override { return streamed_bytes_; }

protected:
    /// A server-sent event that is named after its `type`.
    static std::string typed_event(const Json& data);

    /// Empty if the call was cut, so that no client runs a part of it. Text that is no object
    /// becomes the one argument `arguments`, which a tool refuses where it might run with none.
    static Json arguments_object(const OutputPart& call, int json_depth);

    /// All that has been streamed, less its tokens.
    const Delta& streamed() const { return streamed_; }

    virtual LazyText opening_events(const Delta& first) = 0;
    virtual std::string open_block(std::size_t index, const OutputPart& block) = 0;
    virtual std::string grow_block(std::size_t index, const OutputPart& addition) = 0;
    virtual std::string close_block(std::size_t index, const OutputPart& block) = 0;

private:
    std::string close_open_block();

    Delta streamed_;
    std::size_t streamed_bytes_ = 0;
    bool open_ = false;
};

}  // namespace halfbyte
