#pragma once

#include <memory>
#include <optional>

#include "device/gpu/gpu_backend.h"
#include "engine/parallel/local_workers.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {

/// What `--device` comes to on this machine. `auto` is a GPU that the program has kernels for, and
/// else the CPU.
Device chosen_device(const ModelOptions& options);

bool is_gpu(Device device);
bool is_emulated(Device device);

/// A rank takes the GPU with its own number. Under a launcher, the processes of a host take turns
/// among those that they see, which may be one each.
int gpu_of_rank(const ModelOptions& options, int rank, int visible);

/// The chosen device must be a GPU. `traffic` is for an emulated one.
std::unique_ptr<GpuBackend> open_gpu(const ModelOptions& options, int rank = 0,
                                     std::size_t* traffic = nullptr);

/// Nothing unless the chosen device is a GPU. The options must outlive it.
std::optional<LocalWorkers::Gpus> gpus_for_workers(const ModelOptions& options);

/// Opens a rank's GPU with the kernels that have passed their check, and makes `place` fit it.
/// `control_plane` is null for a lone rank.
std::unique_ptr<GpuBackend> start_gpu_rank(const ModelOptions& options, int rank,
                                           ControlPlane* control_plane, RankPlace& place);

/// Goes through a step without launching it. So a model that the kernels cannot take is refused
/// now, and no later step allocates on the GPU. The ranks of a copy call it together.
void rehearse_step(ModelRunner& runner, GpuBackend& gpu, const Layout& layout);

}  // namespace halfbyte
