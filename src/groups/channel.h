#pragma once

namespace halfbyte {

/// What a message between ranks is for. Each is a tag on the wire.
enum class Channel { setup, plans, outcomes, tensors, pulses };

constexpr int tag_of(Channel channel) {
    return static_cast<int>(channel);
}

}  // namespace halfbyte
