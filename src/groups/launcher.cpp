#include "groups/launcher.h"

#include <dlfcn.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr const char* kMpiModule = "libhalfbyte-mpi.so";

std::optional<int> number_in_environment(const char* name) {
    const char* text = std::getenv(name);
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
    // Slurm's come last: mpirun can run inside one of its steps.
    for (const auto& [rank_name, size_name] :
         {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
          std::pair{"PMI_RANK", "PMI_SIZE"}, std::pair{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
        const std::optional<int> rank = number_in_environment(rank_name);
        const std::optional<int> size = number_in_environment(size_name);
        if (rank && size) {
            return *size > 1 ? std::optional(Launch{*rank}) : std::nullopt;
        }
    }
    return std::nullopt;
}

std::unique_ptr<Wire> join_launch() {
    // Open MPI's own plug-ins expect its symbols to be global.
    void* module = dlopen(find_mpi_module().c_str(), RTLD_NOW | RTLD_GLOBAL);
    void* open = module == nullptr ? nullptr : dlsym(module, "halfbyte_open_wire");
    if (open == nullptr) {
        fail("the MPI module cannot be loaded: {}", dlerror());
    }
    return std::unique_ptr<Wire>(reinterpret_cast<decltype(&halfbyte_open_wire)>(open)());
}

}  // namespace halfbyte
