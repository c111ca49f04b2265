#include <gtest/gtest.h>

#include "base/files.h"
#include "base/json_fields.h"
#include "support/errors.h"
#include "support/saved_files.h"
#include "support/temp_folder.h"
#include "toolkit/report/compose.h"
#include "toolkit/report/formats.h"

namespace halfbyte::report {
namespace {

class KitReport : public testing::Test {
protected:
    Json& part(std::string_view name) {
        return *std::ranges::find_if(kit["parts"],
                                     [&](const Json& one) { return one["name"] == name; });
    }

    Document document_of(const Json& json) const {
        return compose(read_results({folder.write("results.json", json.dump())}), "Title");
    }

    TempFolder folder;
    Json kit = read_json_file(kSavedFiles / "gpu-kit.json");
};

TEST_F(KitReport, ShowsTheSavedFileAndSaysThatItIsEmulated) {
    EXPECT_TRUE(mentions(
        to_markdown(document_of(kit)),
        {"(emulated)**: 5 parts passed; 0 failed; 1 skipped", "glibc 2.36", "| ncu is absent |",
         "| in a crowd, against alone | passed | 29 tokens", "nothing was timed",
         "| copy of 1 MiB | - | GB/s |", "BF16, 1 row | 1.6e-03 of 4.0e-03 | 25.2 | 25.2 | 1.00 |",
         "ran 2 of 2 cases", "| 1 stream of 1 row at depth 128 | 40 | 2 | - |"}));
}

TEST_F(KitReport, PutsOurTimesBesideThePeersAndTheRoofline) {
    Json& ours = part("kernels")["results"][0];
    Json& peers = part("pytorch")["results"][0]["cases"];
    Json made_up = ours["cases"][0];
    ours["emulated"] = false;
    for (const int rows : {6, 64, 384}) {
        const std::string name = fmt::format("product, {} rows", rows);
        made_up.update({{"name", name},
                        {"rows", rows},
                        {"microseconds", 3 * rows},
                        {"roofline_microseconds", rows}});
        ours["cases"].push_back(made_up);
        peers.push_back({{"name", name}, {"method", "torch.mm"}, {"microseconds", 2 * rows}});
    }
    const Document document = document_of(kit);
    EXPECT_TRUE(mentions(to_markdown(document), {"| 192 | 64.0 | 3.00 | 128 | 1.50 | torch.mm |"}));
    EXPECT_TRUE(mentions(to_html(document), {"<figcaption>product</figcaption>",
                                             "PyTorch, product, 64 rows: 128 µs"}));
}

TEST_F(KitReport, ShowsAPartsLastRunAndWhatWentWrong) {
    Json again = part("kernels");
    again.update({{"status", "timed_out"}, {"log", "the last words"}});
    again["host"]["driver"] = "newer";
    again["results"][0]["complete"] = false;
    again["results"][0]["cases"][1].update({{"passed", false}, {"failure", "too far off"}});
    kit["parts"].push_back(again);

    EXPECT_TRUE(mentions(to_markdown(document_of(kit)),
                         {"4 parts passed; 1 failed", "Driver: none", "Driver: newer",
                          "Part kernels: timed out", "1 of 2 cases passed",
                          "FP8, 1 row failed: too far off", "stopped before", "the last words"}));
}

TEST_F(KitReport, KeepsAToolsOutputAsText) {
    part("ncu")["texts"]["<b>"] = "```\n  <script>\r```";
    const Document document = document_of(kit);
    EXPECT_TRUE(
        mentions(to_markdown(document), {"&lt;b&gt;:\n\n``````\n```\n  <script> ```\n``````\n"}));
    EXPECT_TRUE(mentions(to_html(document), {"<summary>&#60;b&#62;", "\n  &#60;script&#62;"}));

    write_report(folder / "report.json", document);
    EXPECT_TRUE(mentions(read_file(folder / "report.json"), {"<script>", "ncu is absent"}));
}

TEST_F(KitReport, ShowsSelftestAndProfileByThemselves) {
    EXPECT_TRUE(mentions(to_markdown(document_of(part("kernels")["results"][0])),
                         {"## results", "2 of 2 cases passed", "| 13.0 | 13.0 |"}));
    EXPECT_TRUE(mentions(to_markdown(document_of(part("steps")["results"][0])),
                         {"one-layer", "| norms | 1 | 6 | 6 |"}));
}

TEST_F(KitReport, NamesWhatIsWrongWithTheFile) {
    part("bits").erase("status");
    EXPECT_TRUE(fails_with([&] { document_of(kit); }, {"results.json", "\"status\" is missing"}));
    kit["version"] = 2;
    EXPECT_TRUE(fails_with([&] { document_of(kit); }, {"has version 2"}));
}

}  // namespace
}  // namespace halfbyte::report
