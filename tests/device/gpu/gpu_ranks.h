#pragma once

#include <cstdlib>
#include <functional>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "device/gpu/peer_communicator.h"
#include "device/gpu/self_check.h"
#include "device/gpu/vendors/vendor_driver.h"
#include "engine/loaded_model.h"
#include "engine/parallel/local_workers.h"
#include "runtime/loading/devices.h"

namespace halfbyte {

/// With HALFBYTE_REAL_GPU set, the chip is the machine's own.
inline std::unique_ptr<GpuBackend> open_chip(gpu::Chip chip, int ordinal = 0) {
    if (std::getenv("HALFBYTE_REAL_GPU") != nullptr) {
        const gpu::Vendor vendor = chip == gpu::Chip::sm_90 ? gpu::Vendor::cuda : gpu::Vendor::hip;
        return std::make_unique<GpuBackend>(make_vendor_driver(load_api(vendor), ordinal));
    }
    return std::make_unique<GpuBackend>(gpu::make_emulated_driver(chip, ordinal));
}

/// As the command line joins them.
struct GpuRanks {
    /// Puts a back end in front of a rank's GPU.
    using Wrap = std::function<std::unique_ptr<Backend>(int rank, std::unique_ptr<Backend> gpu)>;

    GpuRanks(gpu::Chip chip, const std::string& fixture, const Layout& layout,
             const SizingOptions& sizing, const Wrap& wrap = nullptr)
        : config(read_model_config(kFixtureModels / fixture / "config.json")),
          checkpoint(kFixtureModels / fixture),
          workers(std::make_unique<ControlPlane>(layout.ranks(), std::chrono::seconds(300)), layout,
                  {},
                  [&](const WorkerInfo& worker) {
                      auto backend = open_chip(chip, worker.rank);
                      RankPlace place = worker.place;
                      place.pool = nullptr;
                      if (layout.tp > 1) {
                          place.communicator = backend->keep(
                              gpu::make_peer_communicator(backend->device(), *place.communicator,
                                                          place.shard.rank, layout.tp, 300));
                          check_links(*backend, *place.communicator, place.shard.rank, layout.tp);
                      }
                      GpuBackend& gpu = *backend;
                      if (worker.rank == 0) {
                          first_device = &gpu.device();
                      }
                      auto runner = std::make_unique<ModelRunner>(
                          config, checkpoint,
                          wrap ? wrap(worker.rank, std::move(backend)) : std::move(backend), sizing,
                          place);
                      rehearse_step(*runner, gpu, layout);
                      return runner;
                  }),
          model(workers.executors()) {}

    ModelConfig config;
    Checkpoint checkpoint;
    gpu::Device* first_device = nullptr;
    LocalWorkers workers;
    LoadedModel model;
};

}  // namespace halfbyte
