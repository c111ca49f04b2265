#include "distributed/launcher.h"

#include <dlfcn.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr const char* kMpiModule = "libhalfbyte-mpi.so";

/// The variables in which a launcher tells a process its place.
struct LauncherVariables {
    const char* rank;
    const char* size;
    std::array<const char*, 2> local_rank;  // the first that is set counts
};

// Slurm's come last, since mpirun can run inside one of its steps. Both MPICH and srun set PMI's.
constexpr std::array kLaunchers = {
    LauncherVariables{
        "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"OMPI_COMM_WORLD_LOCAL_RANK"}},
    LauncherVariables{"PMI_RANK", "PMI_SIZE", {"MPI_LOCALRANKID", "SLURM_LOCALID"}},
    LauncherVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_LOCALID"}},
};

std::optional<int> number_in_environment(const char* name) {
    const char* text = name != nullptr ? std::getenv(name) : nullptr;
    int number = 0;
    if (text == nullptr ||
        std::from_chars(text, text + std::strlen(text), number).ec != std::errc{}) {
        return std::nullopt;
    }
    return number;
}

std::filesystem::path find_mpi_module() {
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    for (const auto& file : {folder / kMpiModule, folder / "../lib/halfbyte" / kMpiModule}) {
        if (std::filesystem::exists(file)) {
            return file;
        }
    }
    fail(
        "a launcher started several processes, but there is no {} in {}; `make build MPI=1` makes "
        "it",
        kMpiModule, folder.string());
}

}  // namespace

std::optional<Launch> find_launch() {
    for (const LauncherVariables& names : kLaunchers) {
        const std::optional<int> rank = number_in_environment(names.rank);
        const std::optional<int> size = number_in_environment(names.size);
        if (rank && size) {
            const int local_rank =
                number_in_environment(names.local_rank[0])
                    .value_or(number_in_environment(names.local_rank[1]).value_or(*rank));
            return *size > 1 ? std::optional(Launch{*rank, local_rank}) : std::nullopt;
        }
    }
    return std::nullopt;
}

std::unique_ptr<Transport> join_launch() {
    // Open MPI's own plug-ins expect its symbols to be global.
    void* module = dlopen(find_mpi_module().c_str(), RTLD_NOW | RTLD_GLOBAL);
    void* open = module == nullptr ? nullptr : dlsym(module, "halfbyte_open_transport");
    if (open == nullptr) {
        fail("the MPI module cannot be loaded: {}", dlerror());
    }
    return std::unique_ptr<Transport>(reinterpret_cast<decltype(&halfbyte_open_transport)>(open)());
}

}  // namespace halfbyte
