#include <gtest/gtest.h>

#include "cli/program.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

TEST(Selftest, ChecksAnEmulatedChipAndCountsItsTraffic) {
    const Ending ending =
        run({"selftest", "--device", "emulated-gfx950", "--filter", "2048 keys, 1 row"});
    EXPECT_EQ(ending.status, 0) << ending.err;
    EXPECT_TRUE(mentions(
        ending.out, {"gfx950", "says nothing of speed", "attention FP8", "All 1 cases passed"}));

    EXPECT_TRUE(mentions(run({"selftest", "--device", "emulated-sm_90", "--filter", "teapot"}).err,
                         {"no case", "teapot"}));
    EXPECT_TRUE(
        mentions(run({"selftest", "--device", "emulated-sm_90", "--activation-dtype", "fp8"}).err,
                 {"gfx950", "sm_90 lacks"}));
}

TEST(Gpus, GenerateTheTrainedModelsTextOnTwoEmulatedRanks) {
    std::vector<std::string> arguments = {
        "generate",     "--model", "models/tiny-glm", "--chat", "--prompt",       "What is 2 + 3?",
        "--max-tokens", "6",       "--temperature",   "0",      "--tuning-table", "none",
        "--device",     "cpu"};
    const Ending on_cpu = run(arguments);
    arguments.back() = "emulated-gfx942";
    arguments.insert(arguments.end(), {"--tp", "2"});
    const Ending emulated = run(arguments);

    EXPECT_EQ(emulated.status, 0) << emulated.err;
    EXPECT_TRUE(mentions(emulated.err, {"Self-check", "emulated on the CPU"}));
    EXPECT_FALSE(on_cpu.out.empty());
    EXPECT_EQ(emulated.out, on_cpu.out);
}

TEST(Gpus, ThatAreAbsentGetAClearMessage) {
    for (const auto& [device, vendor] : {std::pair{"hip", "HIP"}, {"cuda", "NVIDIA"}}) {
        const Ending ending = run({"selftest", "--device", device, "--filter", "sum"});
        if (ending.status != 0) {
            EXPECT_EQ(ending.status, 1);
            EXPECT_TRUE(mentions(ending.err, {vendor}) || mentions(ending.err, {"CUDA"}))
                << ending.err;
        }
    }
}

}  // namespace
}  // namespace halfbyte
