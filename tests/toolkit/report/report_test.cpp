#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/report/axis.h"
#include "toolkit/report/compose.h"
#include "toolkit/report/cost_report.h"
#include "toolkit/report/formats.h"
#include "toolkit/report/pricing.h"

namespace halfbyte::report {
namespace {

constexpr std::string_view kPlan = R"({
    "format": "halfbyte-plan", "version": 1, "simulated": true, "model": "GLM-5.2",
    "hardware": "b200", "gpus": 8, "workload": "20000 in", "layouts": [
        {"name": "TP8", "tp": 8, "dp": 1, "ep": 1, "dp_attention": false, "fits": true,
         "why_not": null, "draft_depth": 3, "weight_bytes_per_rank": 55000000000,
         "kv_capacity_tokens": 2000000, "request_rate": 3.2, "output_throughput": 3192,
         "median_tpot_ms": 20, "p95_ttft_ms": 4000, "single_stream_tokens_per_second": 200,
         "usd_per_million_output_tokens": null, "limited_by": "prefill",
         "serve_command": "halfbyte serve --tp 8"},
        {"name": "DP8", "fits": false, "why_not": "the weights take 410 GB"}]})";

bench::Point point_at(double rate, double output_throughput, bool meets_bound) {
    return {.request_rate = rate,
            .duration = 60,
            .completed = 100,
            .request_throughput = rate,
            .output_throughput = output_throughput,
            .ttft_ms = {1, 2, 1000 * rate, 9000},
            .tpot_ms = {1, 10 * rate, 3, 4},
            .meets_bound = meets_bound};
}

class Reporting : public testing::Test {
protected:
    std::string saved_ramp() const {
        bench::write_result(folder / "ramp.json", ramp, {});
        return folder / "ramp.json";
    }

    static Results priced(const std::vector<std::string>& paths, const PriceOptions& options = {}) {
        Results results = read_results(paths);
        price_systems(results.systems, options, true);
        return results;
    }

    /// One of the release's files, with other values at some places.
    std::string saved_with(const char* name, const Json& changes) const {
        Json json = read_json_file(kSavedFiles / name);
        for (const auto& [place, value] : changes.items()) {
            json[Json::json_pointer(place)] = value;
        }
        return folder.write(name, json.dump());
    }

    TempFolder folder;
    const std::string plan = folder.write("plan.json", kPlan);
    bench::Result ramp = {
        .hardware = "mi355x",
        .gpus = 8,
        .workload = "10000 in",
        .bound = {.max_ttft = 5},
        .complete = true,
        .points = {point_at(1, 1000, true), point_at(2.7, 2626, true), point_at(6, 2900, false)},
    };
};

TEST_F(Reporting, PricesTheKneeAndNotTheOverloadedPoint) {
    const std::vector<System> systems = priced({saved_ramp(), plan}).systems;
    const TextTable table = cost_table(systems);
    using Row = std::vector<std::string>;
    EXPECT_EQ(table[1], (Row{"ramp", "8 x mi355x", "1.48", "100%", "2626", "1.25", "0.00122"}));
    EXPECT_EQ(table[2][0], "plan (simulated)");
    EXPECT_EQ(table[2][5], "1.36");

    const std::vector<std::string> notes = cost_notes(systems);
    EXPECT_TRUE(mentions(notes[0], {"1.08 times", "plan costs $1.80", "ramp costs $1.60"}));
    EXPECT_TRUE(mentions(notes[1], {"SemiAnalysis", "2026-04-03"}));
    EXPECT_TRUE(mentions(cost_warnings(systems).at(0), {"differ in their workload"}));
}

TEST_F(Reporting, PricesNoRateThatTheServerFellBehind) {
    ramp.points[2].meets_bound = true;
    ramp.points[2].request_throughput = 2.9;
    const Results results = priced({saved_ramp()});
    EXPECT_EQ(results.systems[0].output_throughput, 2626);
    EXPECT_TRUE(
        mentions(to_markdown(compose(results, "")),
                 {"The knee is at 2.7 requests/s", "behind, with 2.90 served", "| behind | - |"}));

    ramp.points.erase(ramp.points.begin(), ramp.points.end() - 1);
    EXPECT_TRUE(fails_with([&] { priced({saved_ramp()}); }, {"nothing to price", "keeps up"}));

    ramp.bound = {};
    EXPECT_TRUE(mentions(priced({saved_ramp()}).systems[0].basis, {"at 2.90 requests/s"}));
}

TEST_F(Reporting, SaysIfShortRunsMayHaveSetTheKnee) {
    ramp.points[1].e2e_latency_ms.mean = 1000;
    ramp.points[2].meets_bound = true;
    ramp.points[2].request_throughput = 2.9;
    ramp.points[2].arrival_seconds = 5;
    EXPECT_TRUE(mentions(cost_warnings(priced({saved_ramp()}).systems).at(0), {"--duration"}));

    ramp.points[2].arrival_seconds = 60;
    EXPECT_TRUE(cost_warnings(priced({saved_ramp()}).systems).empty());
}

TEST_F(Reporting, RefusesAPriceThatWouldMislead) {
    EXPECT_TRUE(fails_with([&] { priced({plan}, {.hardware = {"b300"}}); }, {"ran on b200"}));
    EXPECT_TRUE(fails_with([&] { priced({plan}, {.gpus = {4}}); }, {"ran on 8 GPUs"}));
    EXPECT_TRUE(fails_with([&] { priced({plan}, {.usd_per_gpu_hour = {1, 2}}); }, {"2 values"}));

    ramp.hardware = "";
    EXPECT_TRUE(fails_with([&] { priced({saved_ramp()}); }, {"--price-per-gpu-hour", "mi355x"}));
    ramp.points.front().meets_bound = false;
    EXPECT_TRUE(fails_with([&] { priced({saved_ramp()}); }, {"no rate", "meets p95"}));
}

TEST_F(Reporting, PricesDraftsOnRandomPromptsOnlyOnRequest) {
    ramp.points[1].accept_length = 1.25;
    EXPECT_TRUE(fails_with([&] { priced({saved_ramp()}); }, {"--dataset", "--price-anyway"}));

    Results results = read_results({saved_ramp()});
    price_systems(results.systems, {}, /*all=*/false);
    const std::string page = to_html(compose(results, ""));
    EXPECT_TRUE(mentions(page, {"No price", "2626"}));
    EXPECT_FALSE(mentions(page, {"a million"}));

    // The choice stays with the result of `cost`.
    write_costs(folder / "cost.json", priced({saved_ramp()}, {.anyway = true}).systems);
    EXPECT_EQ(cost_table(priced({saved_ramp(), folder / "cost.json"}).systems).at(1)[5], "1.25");
}

TEST_F(Reporting, PricesNoSpeedThatTheClientSet) {
    const auto refused = [&] {
        return fails_with([&] { priced({saved_ramp()}); }, {"the client", "--price-anyway"});
    };
    const std::vector<std::string> busy = {
        "The client is a bottleneck: its thread was busy 97% of the time"};

    // The knee was served all the same, and the server itself broke the bound above it.
    ramp.points[1].warnings = busy;
    write_costs(folder / "cost.json", priced({saved_ramp()}).systems);
    EXPECT_EQ(cost_table(priced({folder / "cost.json"}).systems).at(1)[5], "1.25");

    ramp.points[1].warnings = {};
    ramp.points[2].warnings = busy;
    EXPECT_TRUE(refused());

    ramp.bound = {};
    ramp.points[2].request_rate = bench::kUnpaced;
    EXPECT_TRUE(refused());

    const std::string stored = saved_with("cost.json", {{"/systems/0/warnings", busy}});
    EXPECT_TRUE(fails_with([&] { priced({stored}); }, {"the client"}));
}

TEST_F(Reporting, WithdrawsAStoredPriceOfARateThatWasNeverServed) {
    const auto stored = [&](const char* basis) {
        return saved_with("cost.json", {{"/systems/0/basis", basis},
                                        {"/systems/0/workload", ramp.workload},
                                        {"/systems/0/gpus", 8},
                                        {"/systems/0/price_per_gpu_hour", 2.96},
                                        {"/systems/0/output_throughput", 2900},
                                        {"/systems/0/request_throughput", 2.9}});
    };
    const std::string unserved = stored("that of the knee, at 6 requests/s");
    EXPECT_TRUE(fails_with([&] { priced({unserved}); }, {"only 2.90 of its knee's 6 requests/s"}));

    // Beside its ramp, its terms go to the true knee.
    ramp.points[2].meets_bound = true;
    ramp.points[2].request_throughput = 2.9;
    EXPECT_EQ(cost_table(priced({saved_ramp(), unserved}).systems).at(1)[5], "2.50");

    EXPECT_EQ(priced({stored("that of the knee, at 3 requests/s")}).systems[0].output_throughput,
              2900);
    EXPECT_EQ(priced({stored("that of the fastest point, at 6 requests/s")}).systems[0].basis,
              "that of the fastest point, at 2.90 requests/s");
}

TEST_F(Reporting, JudgesAStoredVerdictAgain) {
    const auto verdict = [&](double score, int cut, const char* task = "gsm8k") {
        const std::string stored =
            saved_with("compare.json", {{"/baseline/0/task", task},
                                        {"/baseline/0/answers", 1000},
                                        {"/baseline/0/truncated", cut},
                                        {"/rows/0/task", task},
                                        {"/verdicts/0/task", task},
                                        {"/verdicts/0/questions", 1000},
                                        {"/verdicts/0/baseline/value", score},
                                        {"/verdicts/0/difference/low", -0.01},
                                        {"/verdicts/0/verdict", "no_worse"},
                                        {"/candidate/0/truncated", 0}});
        const Section accuracy = read_results({stored}).accuracy.section();
        return std::get<Table>(accuracy.blocks.at(1)).rows.at(1).back();
    };
    EXPECT_EQ(verdict(0.9, 0), "no worse");
    EXPECT_EQ(verdict(0.9, 5), "no worse");
    EXPECT_EQ(verdict(0.25, 0), "no worse");

    EXPECT_EQ(verdict(0.005, 0), "inconclusive");
    EXPECT_EQ(verdict(0.025, 0), "inconclusive");
    EXPECT_EQ(verdict(0.25, 0, "gpqa"), "inconclusive");
    EXPECT_EQ(verdict(0.4, 600), "inconclusive");
    EXPECT_EQ(verdict(0.8, 100), "inconclusive");
}

TEST_F(Reporting, APlanKeepsItsPriceApartFromItsUtilization) {
    const auto terms = [](const PriceOptions& options) {
        const auto row = cost_table(priced({kSavedFiles / "plan.json"}, options).systems)[1];
        return row[2] + " at " + row[3] + ": " + row[5];
    };
    EXPECT_EQ(terms({}), "1.48 at 50%: 0.0968");
    EXPECT_EQ(terms({.utilization = {0.5}}), "1.48 at 50%: 0.0968");
    EXPECT_EQ(terms({.usd_per_gpu_hour = {2.96}}), "2.96 at 50%: 0.194");
}

TEST_F(Reporting, WarnsOfThePriceOfAStoppedRun) {
    ramp.complete = false;
    EXPECT_TRUE(mentions(cost_warnings(priced({saved_ramp()}).systems).at(0), {"stopped"}));
}

TEST_F(Reporting, SavedResultsOpenWhole) {
    bench::write_result(
        folder / "bench.json", *read_results({kSavedFiles / "bench.json"}).systems.at(0).ramp,
        bench::Workload({.input_len = 32, .output_len = 8, .cache_hit_rate = 0.5, .num_prompts = 6})
            .options());
    EXPECT_TRUE(keeps_every_line(kSavedFiles / "bench.json", folder / "bench.json"));
    write_costs(folder / "cost.json", priced({kSavedFiles / "cost.json"}).systems);
    EXPECT_TRUE(keeps_every_line(kSavedFiles / "cost.json", folder / "cost.json"));

    std::vector<std::string> files;
    for (const char* name : {"plan", "gsm8k", "recall", "kl", "compare"}) {
        files.push_back(kSavedFiles / fmt::format("{}.json", name));
    }
    EXPECT_TRUE(mentions(
        to_markdown(compose(priced(files), "")),
        {"| TP2, EP2 | 0 | 2.9 MB | 1048576 | 1062 | 16990 | 1.85 | 1062 | 1287 | 0.0968 | --max-",
         "| gsm8k | bf16 | gsm8k | strict | 3 | 2 | 0 | 0.333 (0.061 to 0.792) |",
         "| recall | bf16 | recall | recall | 2 | 0 | 0 | 1.000 (0.342 to 1.000) |",
         "| 3 | 0.333 | 0.333 | +0.000 (-0.561 to +0.561) | 0.02 | inconclusive |",
         "2 of the baseline's 3 answers were cut",
         "| mxfp4 | bf16 | 522 | 0.0184 (0.00950 to 0.0273) |"}));
}

TEST_F(Reporting, ASavedReportIsRecognizedAndMadeAgainInItsShape) {
    std::vector<std::string> files;
    for (const char* name : {"bench", "plan", "cost", "gsm8k", "recall", "kl", "compare"}) {
        files.push_back(kSavedFiles / fmt::format("{}.json", name));
    }
    const auto report = folder.write("report.json", read_file(kSavedFiles / "report.json"));
    write_report(report, compose(priced(files, {.anyway = true}), "Saved results"));

    const Json saved = read_json_file(kSavedFiles / "report.json");
    const Json again = read_json_file(report);
    for (const char* place : {"/format", "/version", "/title", "/sections/0/tables/0/1"}) {
        EXPECT_EQ(again.at(Json::json_pointer(place)), saved.at(Json::json_pointer(place)));
    }
}

TEST_F(Reporting, ACostFileBringsItsPrices) {
    write_costs(folder / "cost.json",
                priced({saved_ramp()}, {.usd_per_gpu_hour = {3}, .utilization = {0.5}}).systems);
    folder.write("._cost.json", "What macOS leaves in an archive");
    const Results results = priced({folder.path()});
    ASSERT_EQ(results.systems.size(), 2U);
    EXPECT_EQ(cost_table(results.systems)[2][5], "5.08");
}

TEST_F(Reporting, ShowsTheKneeAndLabelsWhatIsSimulated) {
    const Document document = compose(priced({saved_ramp(), plan}), "Title");
    EXPECT_TRUE(mentions(to_html(document), {">knee</text>", "Cost against speed", "(simulated)"}));
    EXPECT_TRUE(mentions(to_markdown(document),
                         {"| **2.7** |", "6 requests/s break the bound", "halfbyte serve --tp 8",
                          "DP8 does not fit: the weights take 410 GB"}));
}

TEST_F(Reporting, OnlySystemsUnderOneWorkloadShareCharts) {
    const auto sections = [&] { return compose(priced({plan, saved_ramp()}), "").sections.size(); };
    const std::size_t apart = sections();
    ramp.workload = "20000 in";
    EXPECT_EQ(sections(), apart - 1);
}

TEST_F(Reporting, TellsKindsOfPromptsApart) {
    ramp.points[1].accept_length = 1.25;
    const std::string random = folder / "random.json";
    bench::write_result(random, ramp, {});
    const PriceOptions anyway = {.anyway = true};
    const std::size_t together =
        compose(priced({random, saved_ramp()}, anyway), "").sections.size();

    ramp.prompts = {"sharegpt", "chats.json"};
    const Results results = priced({random, saved_ramp()}, anyway);
    EXPECT_EQ(compose(results, "").sections.size(), together + 1);

    // A result of `cost` says the same without the files that it was made from.
    write_costs(folder / "cost.json", results.systems);
    for (const std::vector<System>& systems :
         {results.systems, priced({folder / "cost.json"}).systems}) {
        const std::vector<std::string> warnings = cost_warnings(systems);
        ASSERT_EQ(warnings.size(), 2U);
        EXPECT_TRUE(mentions(warnings[0], {"random: ", "on request", "drafted on random prompts"}));
        EXPECT_TRUE(mentions(warnings[1], {"random tokens, against ShareGPT from chats.json"}));
        EXPECT_TRUE(mentions(cost_notes(systems).at(2), {"chats.json", "accept length of 1.25"}));
    }
}

TEST_F(Reporting, ResultsThatNameNoPromptsUsedRandomTokens) {
    EXPECT_EQ(read_results({kSavedFiles / "bench.json"}).systems.at(0).describe_prompts(),
              "random tokens");
    EXPECT_EQ(read_results({kSavedFiles / "cost.json"}).systems.at(0).describe_prompts(),
              "random tokens");
    EXPECT_EQ(read_results({plan}).systems.at(0).describe_prompts(), "");
}

TEST_F(Reporting, NamesStayText) {
    ramp.label = ramp.model = ramp.workload = "<script>\"a|b\"\n[c](d)";
    const Document document = compose(priced({saved_ramp()}), ramp.label);
    for (const std::string& text : {to_html(document), to_markdown(document)}) {
        EXPECT_EQ(text.find("<script"), std::string::npos);
    }
    EXPECT_EQ(to_html(document).find("\"a|b"), std::string::npos);
    EXPECT_TRUE(mentions(to_markdown(document), {R"(| &lt;script&gt;"a\|b" \[c\](d) |)"}));
}

TEST_F(Reporting, NamesWhatIsWrongWithAFile) {
    const auto refuses = [&](std::string_view text, std::string_view why) {
        return fails_with([&] { read_results({folder.write("x.json", text)}); }, {"x.json", why});
    };
    EXPECT_TRUE(refuses("[1]", "is not a result"));
    EXPECT_TRUE(refuses(R"({"format": "halfbyte-bench", "version": 2})", "has version 2"));
    EXPECT_TRUE(refuses(R"({"format": "halfbyte-plan", "version": 2})", "has version 2"));
    EXPECT_TRUE(refuses(R"({"format": "halfbyte-cost", "version": 2})", "has version 2"));
    EXPECT_TRUE(refuses(R"({"format": "halfbyte-plan", "version": 1})", "\"model\" is missing"));
}

TEST_F(Reporting, ReplacesOnlyAReport) {
    const Document document = compose(priced({plan}), "Title");
    for (const char* name : {"a.html", "a.md", "a.json"}) {
        write_report(folder / name, document);
        write_report(folder / name, document);
        EXPECT_TRUE(mentions(read_file(folder / name), {"TP8"}));
    }
    for (const std::filesystem::path& path : {folder.write("README.md", "Mine"), {plan}}) {
        EXPECT_TRUE(fails_with([&] { write_report(path, document); }, {"exists"}));
    }
}

TEST(Axis, HasRoundEndsAroundItsValues) {
    EXPECT_EQ(Axis::for_amounts({3, 7}).ticks, (std::vector<double>{0, 2, 4, 6, 8}));
    EXPECT_DOUBLE_EQ(Axis::for_amounts({20, 9000}).place(100), 1 / 3.0);
    EXPECT_EQ(Axis::linear(1, 1).ticks.size(), 2U);
}

}  // namespace
}  // namespace halfbyte::report
