// Files of questions as spreadsheets save them.

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte::eval {
namespace {

class AnswerKey : public testing::Test {
protected:
    Task read(const std::string& rows, int shots = 0) {
        return gsm8k_task(
            {.data = folder.write("test.csv", "question;answer\n" + rows), .shots = shots});
    }

    /// By both metrics, for the first question.
    static bool is_right(const Task& task, const std::string& number) {
        const auto by = [&](int metric) {
            return task.metrics[metric].grade("#### " + number, task.questions[0].expected).correct;
        };
        EXPECT_EQ(by(0), by(1)) << number;
        return by(0);
    }

    TempFolder folder;
};

TEST_F(AnswerKey, ACellIsItsValueHoweverItIsSpelled) {
    for (const auto& [cell, value] : std::vector<std::pair<std::string, std::string>>{
             {"28.0", "28"},
             {"28,0", "28"},
             {"28,00 €", "28"},
             {"So. #### 28.0", "28"},
             {"+028", "28"},
             {"\u221228,0", "-28"},
             {"2,50", "2.5"},
             {"0,125", "0.125"},
             {"1.200,00", "1200"},
             {"$1,200.00", "1200"},
             {"1\u00a0200", "1200"},
             {"1'200", "1200"},
             {"1.200.000", "1200000"},
         }) {
        const Task task = read("How many?;" + cell);
        EXPECT_TRUE(is_right(task, value)) << cell;
        EXPECT_FALSE(is_right(task, value + "1")) << cell;
        EXPECT_EQ(task.questions[0].id, read("How many?;#### " + value).questions[0].id) << cell;
    }
    EXPECT_FALSE(is_right(read("How many?;28,0"), "280"));
    EXPECT_TRUE(is_right(read("How many?;28,0"), "28.00"));

    const std::string json = folder.write("a.jsonl", R"({"question": "Q?", "answer": 28.0})");
    EXPECT_TRUE(is_right(gsm8k_task({.data = json, .shots = 0}), "28"));
}

TEST_F(AnswerKey, OtherCellsShowWhatAMarkMeans) {
    EXPECT_TRUE(is_right(read("A?;1.250\nB?;2,5"), "1250"));
    EXPECT_TRUE(is_right(read("A?;1.250\nB?;2.5"), "1.25"));
    EXPECT_TRUE(is_right(read("A?;1,250\nB?;2,5"), "1.25"));
    EXPECT_TRUE(is_right(read("A?;1,250\nB?;1,450,000"), "1250"));
    EXPECT_TRUE(is_right(read("A?;#### 1,250"), "1250"));

    EXPECT_TRUE(fails_with([&] { read("A?;7\nB?;1.250"); }, {"line 3", "thousands or decimals"}));
    EXPECT_TRUE(fails_with([&] { read("A?;1,2,3"); }, {"test.csv", "line 2", "must be a number"}));
}

TEST_F(AnswerKey, AnExampleShowsThePlainNumber) {
    EXPECT_TRUE(mentions(read("A?;1,0\nB?;28,0\nC?;So. #### 3,50", 2).questions[0].prompt,
                         {"Answer: #### 28\n", "Answer: So. #### 3.5\n"}));
}

TEST_F(AnswerKey, ARowThatSumsUpIsNoQuestion) {
    const std::string rows = "Total of 1 and 1?;2\nSum these: 2, 3;5\nC?;1\nD?;4\n";
    for (const char* row :
         {"Total;12", "TOTAL:;12", "Grand Total (4);=SUM(B2:B5)", "Average;3,0", "Yhteensä;12"}) {
        EXPECT_EQ(read(rows + row).questions.size(), 4U) << row;
    }
    EXPECT_EQ(read("Subtotal;9\n" + rows).questions.size(), 4U);
    EXPECT_EQ(read(rows + "A dozen?;12").questions.size(), 5U);
    EXPECT_TRUE(fails_with([&] { read("Total;0"); }, {"has no questions"}));

    const std::string choices = folder.write(
        "gpqa.csv",
        "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
        "Which?,1,2,3,4\nTotal,1,2,3,4\n");
    EXPECT_EQ(gpqa_task({.data = choices, .repeats = 1}, 0).questions.size(), 1U);
}

}  // namespace
}  // namespace halfbyte::eval
