#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "device/communicator.h"
#include "distributed/abort_flag.h"
#include "distributed/transport.h"

namespace halfbyte {

/// For ranks that are threads of one process, whose ops run as they are enqueued. They read one
/// another's tensors in place.
class ThreadLinks {
public:
    ThreadLinks(int ranks, const AbortFlag& abort_flag);

    /// For `rank`, in the group that starts at rank `first`.
    std::unique_ptr<Communicator> communicator(int rank, int first);

private:
    class ThreadCommunicator;

    /// From one rank to another. The sender fills it, and the receiver empties it.
    struct alignas(64) Link {
        Floats tensor;
        std::atomic<bool> full = false;
    };

    Link& link(int from, int to) { return links_[from * ranks_ + to]; }

    int ranks_;
    const AbortFlag& abort_flag_;
    std::vector<Link> links_;
};

/// For ranks that are processes, with tensors in ordinary memory. `first` is the group's first
/// rank.
std::unique_ptr<Communicator> make_transport_communicator(Transport& transport, int first,
                                                          const AbortFlag& abort_flag);

}  // namespace halfbyte
