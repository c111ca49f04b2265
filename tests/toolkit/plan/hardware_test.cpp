#include "toolkit/plan/hardware.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"

namespace halfbyte::plan {
namespace {

TEST(Hardware, BuiltInNamesHaveTheirPeaks) {
    const Hardware mi355x = find_hardware("MI355X");
    EXPECT_EQ(mi355x.memory_bytes, 288e9);
    EXPECT_EQ(mi355x.fp8, 2.5e15);

    const Hardware h200 = find_hardware("h200");
    EXPECT_EQ(h200.fp4, h200.bf16);
    EXPECT_TRUE(
        fails_with([] { find_hardware("mi355"); }, {"b200, b300, h200, mi300x, mi355x, local"}));
}

TEST(Hardware, FilesLoadAsPeopleSaveThem) {
    const TempFolder folder;
    for (const char* text : {
             R"({"memory_gb": 96.5, "memory_gb_per_second": "1800", "bf16_tflops": 250.125,
                 "link_gb_per_second": 64, "fp8_tflops": null, "op_microseconds": 2})",
             "\xEF\xBB\xBFOur card, as measured\r\nMemory "
             "GB;memory_gb_per_second;bf16_tflops;link_gb_per_second;op_microseconds;date;\r\n"
             ";;;;;;\r\n\r\n96,5;1800;250,1250;64;2;25.12.2026;",
             "name,value\nmemory_gb,96.5\n\nmemory_gb_per_second,1800\nbf16_tflops,250.1250\n"
             "link_gb_per_second,64\nfp4_tflops,\nop_microseconds,2\nremarks,none\ndate,\"Dec 25, "
             "2026\"\n",
             "Our card\nValue,Field,Unit,Note\n96.5,memory_gb,GB,ECC is "
             "on\n1800,memory_gb_per_second\n"
             "250.1250,bf16_tflops\n64,link_gb_per_second,GB/s\n2,op_microseconds\n",
         }) {
        const Hardware card = find_hardware(folder.write("card.txt", text));
        EXPECT_EQ(card.name, "card");
        EXPECT_EQ(card.memory_bytes, 96.5e9);
        EXPECT_EQ(card.read_bytes, 1800e9);
        EXPECT_EQ(card.fp8, 250.125e12 / 2);
        EXPECT_EQ(card.efficiency.op_seconds, 2e-6);
        EXPECT_EQ(card.efficiency.memory, find_hardware("b200").efficiency.memory);
    }
}

TEST(Hardware, ASavedFileOpensWhole) {
    const Hardware card = find_hardware(kSavedFiles / "card.json");
    const Efficiency& factors = card.efficiency;
    EXPECT_EQ(card.name + ": " + card.source, "card: Made up");
    EXPECT_EQ((std::vector{card.memory_bytes, card.read_bytes, card.link_bytes, 1.0 * card.links}),
              (std::vector{96.5e9, 1800e9, 64e9, 3.0}));
    EXPECT_EQ((std::vector{card.fp4, card.fp8, card.bf16, card.fp32}),
              (std::vector{500e12, 250e12, 125e12, 30e12}));
    EXPECT_EQ((std::vector{factors.memory, factors.products, factors.attention, factors.link}),
              (std::vector{0.75, 0.55, 0.25, 0.85}));
    EXPECT_DOUBLE_EQ(factors.op_seconds, 2e-6);
    EXPECT_DOUBLE_EQ(factors.exchange_seconds, 12e-6);
}

TEST(Hardware, AWrongFileIsRefusedWithItsCause) {
    const TempFolder folder;
    const auto refusal = [&](const std::string& more) {
        const std::string fields = "memory_gb_per_second;1\nbf16_tflops;1\nlink_gb_per_second;1\n";
        return error_of([&] { find_hardware(folder.write("card.csv", fields + more)); });
    };
    EXPECT_TRUE(mentions(refusal(""), {"card.csv", "memory_gb is missing"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;0"), {"memory_gb is 0"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;lots"), {"line 4"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;1\nmemory_gb;2"), {"twice"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;1\nfp4_tflop;9"), {"did you mean fp4_tflops?"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;1\nversion;2"), {"version is 2"}));
    EXPECT_TRUE(mentions(refusal("memory_gb;96;5"), {"line 4 has more than 2"}));
    EXPECT_TRUE(
        fails_with([&] { find_hardware(folder.write("a.json", "// Ours\n{\"links\": 1,}")); },
                   {"line 2 is not valid JSON"}));
}

}  // namespace
}  // namespace halfbyte::plan
