// What a rank settles about its GPU before it serves.

#include <gtest/gtest.h>

#include "runtime/loading/devices.h"
#include "runtime/loading/engines.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/synth/synth.h"

namespace halfbyte {
namespace {

TEST(GpuOfRank, GoesByAProcesssPlaceOnItsOwnHost) {
    const auto gpu_with = [](const std::map<std::string, std::string>& variables, int visible = 8) {
        const SetVariables set(variables);
        return gpu_of_rank({}, 5, visible);
    };
    EXPECT_EQ(gpu_with({}), 5);

    // Ranks that are dealt to two hosts in turn: rank 5 is the third on the second.
    EXPECT_EQ(gpu_with({{"OMPI_COMM_WORLD_RANK", "5"},
                        {"OMPI_COMM_WORLD_SIZE", "16"},
                        {"OMPI_COMM_WORLD_LOCAL_RANK", "2"},
                        {"SLURM_LOCALID", "0"}}),
              2);
    EXPECT_EQ(gpu_with({{"PMI_RANK", "5"}, {"PMI_SIZE", "16"}, {"MPI_LOCALRANKID", "2"}}), 2);
    EXPECT_EQ(gpu_with({{"PMI_RANK", "5"}, {"PMI_SIZE", "16"}, {"SLURM_LOCALID", "2"}}), 2);

    const std::map<std::string, std::string> slurm = {
        {"SLURM_PROCID", "5"}, {"SLURM_STEP_NUM_TASKS", "16"}, {"SLURM_LOCALID", "2"}};
    EXPECT_EQ(gpu_with(slurm), 2);
    EXPECT_EQ(gpu_with(slurm, 1), 0);
}

TEST(AModelBeyondTheKernels, IsRefusedAsItLoads) {
    const TempFolder folder;
    write_synthetic_checkpoint({.moe_layers = 0,
                                .vocab_size = 512,
                                .widths = {.hidden = 32,
                                           .dense = 32,
                                           .expert = 32,
                                           .heads = 1,
                                           .q_rank = 32,
                                           .kv_rank = 32,
                                           .plain = 32,
                                           .rope = 32,
                                           .value = 32,
                                           .index_heads = 65,
                                           .index_head = 32}},
                               folder.path());
    const ModelOptions options = {.device = Device::emulated_gfx942,
                                  .tuning_table = "none",
                                  .sizing = {.max_total_tokens = 64}};

    EXPECT_TRUE(fails_with(
        [&] {
            const LoadedEngines ranks(options, folder.path(),
                                      read_model_config(folder / "config.json"));
        },
        {"at most 64 heads in the indexer", "has 65"}));
}

}  // namespace
}  // namespace halfbyte
