#include <gtest/gtest.h>

#include <cmath>

#include "base/files.h"
#include "base/json_fields.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/gpu_kit/kit_file.h"
#include "toolkit/gpu_kit/same_bits.h"

namespace halfbyte::kit {
namespace {

Answers two_answers() {
    const Answer answer = {{{1, -0.5F}, {2, -1.5F}}, {{3, -2.5F, {{3, -2.5F}, {4, -3}}}}};
    return {answer, answer};
}

TEST(SameBits, NoticesOneBitAndNamesItsPlace) {
    EXPECT_TRUE(compare_bits("", two_answers(), two_answers()).passed);
    EXPECT_FALSE(compare_bits("", {}, {}).passed);

    const auto complaint = [](const auto& spoil) {
        Answers got = two_answers();
        spoil(got[1]);
        const Check check = compare_bits("", got, two_answers());
        return check.passed ? "" : check.detail;
    };
    EXPECT_TRUE(mentions(complaint([](Answer& got) { got.prompt[1].logprob = -1.5000001F; }),
                         {"prompt of request 1", "token 1"}));
    EXPECT_TRUE(mentions(complaint([](Answer& got) { got.output[0].top[1].id = 5; }),
                         {"output of request 1", "token 0"}));
    EXPECT_TRUE(mentions(complaint([](Answer& got) { got.output.clear(); }), {"0 tokens, not 1"}));
}

TEST(SameBits, RefusesAnswersFarFromTheReference) {
    const auto passes = [](float first_error, float other_errors) {
        Answers got = two_answers();
        got[0].prompt[0].logprob += first_error;
        got[1].prompt[0].logprob += other_errors;
        got[1].prompt[1].logprob += other_errors;
        return compare_roughly("", got, two_answers()).passed;
    };
    EXPECT_TRUE(passes(-3, -0.1F));
    EXPECT_FALSE(passes(-0.2F, -0.2F));
    EXPECT_FALSE(passes(NAN, 0));
}

TEST(SameBits, HoldOnTheCpuWithDraftsThatAreAccepted) {
    std::vector<Check> checks;
    check_same_bits(
        {.model = {.model_path = "models/tiny-glm", .threads = 1}, .requests = 2, .max_tokens = 6},
        [&](const Check& check) { checks.push_back(check); });
    ASSERT_EQ(checks.size(), 3U);
    for (const Check& check : checks) {
        EXPECT_TRUE(check.passed) << check.name << ": " << check.detail;
    }
    EXPECT_FALSE(mentions(checks[2].detail, {"; 0 of"}));
}

class KitFile : public testing::Test {
protected:
    KitFile() { start_file(path, h100); }

    Json parts() const { return read_json_file(path)["parts"]; }

    TempFolder folder;
    TempFolder part_folder;
    const std::filesystem::path path = folder / "kit.json";
    Gpus h100 = {.name = "H100", .chip = "sm_90", .count = 1, .driver = "580"};
};

TEST_F(KitFile, KeepsEveryRunWithItsOwnHost) {
    record_part(path, {"bits", "unfinished"});
    record_part(path, {"bits", "passed"});
    record_part(path, {"ncu", "unfinished"});
    h100.driver = "590";
    start_file(path, h100);
    record_part(path, {"ncu", "unfinished"});
    record_part(path, {"ncu", "failed"});

    std::string runs;
    for (const Json& part : parts()) {
        runs += fmt::format("{} {} {}; ", field<std::string>(part, "name"),
                            field<std::string>(part, "status"),
                            field<std::string>(part["host"], "driver"));
    }
    EXPECT_EQ(runs, "bits passed 580; ncu unfinished 580; ncu failed 590; ");
}

TEST_F(KitFile, IsForOneDeviceAndReplacesNothing) {
    EXPECT_TRUE(
        fails_with([&] { start_file(path, {.name = "H200"}); }, {"another device", "H100"}));

    const std::filesystem::path other = folder.write("other.json", "{}");
    EXPECT_TRUE(fails_with([&] { start_file(other, h100); }, {"exists"}));
    EXPECT_TRUE(fails_with([&] { record_part(other, {"bits"}); }, {"other.json", "not a result"}));
    EXPECT_EQ(read_file(other), "{}");
}

TEST_F(KitFile, TakesWhateverAPartLeaves) {
    part_folder.write("log", "first \xFF" + std::string(100'000, '.') + " last");
    part_folder.write("whole.json", R"({"figure": 1})");
    part_folder.write("cut.json", R"({"figu)");
    record_part(path, {.name = "bits", .status = "timed_out", .folder = part_folder.path()});

    const Json part = parts().at(0);
    EXPECT_EQ(part["results"].dump(), R"([{"figure":1}])");
    EXPECT_EQ(part["texts"]["cut"], R"({"figu)");
    EXPECT_TRUE(mentions(field<std::string>(part, "log"), {"first", "left out", "last"}));
}

TEST_F(KitFile, FindsTheWorstCaseOfEachOp) {
    EXPECT_TRUE(worst_cases(path, 3).empty());
    part_folder.write("kernels.json", R"({"cases": [
        {"name": "a", "op": "linear", "rows": 1, "microseconds": 900, "roofline_microseconds": 300},
        {"name": "b", "op": "attend", "rows": 6, "microseconds": 50, "roofline_microseconds": 1},
        {"name": "c", "op": "attend", "rows": 64, "microseconds": 40, "roofline_microseconds": 1},
        {"name": "d", "op": "select", "rows": 1, "microseconds": 6, "roofline_microseconds": 0.01},
        {"name": "e", "op": "failed", "rows": 1, "microseconds": null}]})");
    record_part(path, {.name = "kernels", .status = "failed", .folder = part_folder.path()});

    const std::vector<SlowCase> worst = worst_cases(path, 2);
    ASSERT_EQ(worst.size(), 2U);
    EXPECT_EQ(worst[0].name, "b");
    EXPECT_EQ(worst[0].rows, 6);
    EXPECT_EQ(worst[1].name, "a");
}

}  // namespace
}  // namespace halfbyte::kit
