#pragma once

#include <span>

#include "base/function_ref.h"
#include "device/tensor.h"

namespace halfbyte {

inline constexpr int kMaxGroupSize = 64;

/// One rank's link to the others that share its copy of the model. It only moves data: a library's
/// own sums change their order with the size of a message.
class Communicator {
public:
    virtual ~Communicator() = default;

    /// Says, before the first step, how many values one exchange may bring from all others
    /// together.
    virtual void reserve(std::size_t /*values*/) {}

    /// Whether the ranks' kernels can pass one another messages of this size. Ops then take the
    /// ranks as `op::Peers`, and need no `exchange`.
    virtual bool is_direct(std::size_t /*bytes*/) const { return false; }

    /// Hands `outgoing[r]` to rank r, and points `incoming[r]`, whose shape and format are set, at
    /// what rank r hands to this one. The ops that `use` enqueues may read those, and no others
    /// may.
    ///
    /// All are contiguous. Tensors with no rows, and this rank's own two, are passed over.
    virtual void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                          FunctionRef<void()> use) = 0;
};

}  // namespace halfbyte
