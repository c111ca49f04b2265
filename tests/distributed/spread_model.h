#pragma once

#include "device/cpu/cpu_backend.h"
#include "engine/loaded_model.h"
#include "engine/parallel/local_workers.h"

namespace halfbyte {

using MakeDevice = std::function<std::unique_ptr<Backend>(int rank)>;

inline std::unique_ptr<Backend> cpu_device(int /*rank*/) {
    return make_cpu_backend(find_kernels("auto"), 1);
}

struct Spread {
    Layout layout;
    SizingOptions sizing = {.chunk_size = 64, .max_running = 8, .max_total_tokens = 2048};
    MakeDevice make_device = cpu_device;
    std::string fixture = "glm-wide";
    std::chrono::milliseconds timeout = std::chrono::seconds(60);
    std::optional<LocalWorkers::Gpus> gpus;
};

/// Holds a rank to the room that it has reserved, on which a group of GPUs depends.
class StrictCommunicator final : public Communicator {
public:
    explicit StrictCommunicator(const RankPlace& place)
        : communicator_(place.communicator), rank_(place.shard.rank) {}

    void reserve(std::size_t values) override { reserved_ = std::max(reserved_, values); }

    void exchange(std::span<const Floats> outgoing, std::span<Floats> incoming,
                  FunctionRef<void()> use) override {
        std::size_t values = 0;
        for (int peer = 0; peer < std::ssize(incoming); ++peer) {
            values += peer == rank_ ? 0 : incoming[peer].rows * incoming[peer].width;
        }
        if (values > reserved_) {
            fail("{} values arrive, but room for {} is reserved", values, reserved_);
        }
        communicator_->exchange(outgoing, incoming, use);
    }

private:
    Communicator* communicator_;
    int rank_;
    std::size_t reserved_ = 0;
};

/// A fixture on the ranks of a layout, which are threads of this process.
struct SpreadModel {
    explicit SpreadModel(const Spread& spread)
        : config(read_model_config(kFixtureModels / spread.fixture / "config.json")),
          checkpoint(kFixtureModels / spread.fixture),
          groups(spread.layout.ranks()),
          workers(
              std::make_unique<ControlPlane>(spread.layout.ranks(), spread.timeout), spread.layout,
              {},
              [&](const WorkerInfo& worker) {
                  RankPlace place = worker.place;
                  place.communicator = &groups[worker.rank].emplace(place);
                  return std::make_unique<ModelRunner>(
                      config, checkpoint, spread.make_device(worker.rank), spread.sizing, place);
              },
              spread.gpus),
          model(workers.executors()) {}

    ModelConfig config;
    Checkpoint checkpoint;
    std::vector<std::optional<StrictCommunicator>> groups;
    LocalWorkers workers;
    LoadedModel model;
};

}  // namespace halfbyte
