#pragma once

namespace halfbyte {

/// What a message between ranks is for. Each is a tag on the transport.
enum class Channel { setup, plans, outputs, tensors, heartbeats };

constexpr int tag_of(Channel channel) {
    return static_cast<int>(channel);
}

}  // namespace halfbyte
