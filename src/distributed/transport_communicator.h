#pragma once

#include <memory>

#include "device/communicator.h"
#include "distributed/abort_flag.h"
#include "distributed/transport.h"

namespace halfbyte {

/// For ranks that are processes, with tensors in ordinary memory. `first` is the group's first
/// rank.
std::unique_ptr<Communicator> make_transport_communicator(Transport& transport, int first,
                                                          const AbortFlag& abort_flag);

}  // namespace halfbyte
