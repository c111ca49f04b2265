#pragma once

#include <memory>
#include <optional>

#include "distributed/transport.h"

namespace halfbyte {

struct Launch {
    int rank = 0;
    int local_rank = 0;  // among the processes of its host
};

/// What `mpirun` or `srun` says in the environment, if it started several processes.
std::optional<Launch> find_launch();

/// Loads the MPI module from beside the program, and joins the other processes.
std::unique_ptr<Transport> join_launch();

}  // namespace halfbyte
