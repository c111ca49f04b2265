#include "toolkit/common/documents.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

class ReadingDocuments : public testing::Test {
protected:
    /// The kind, and then each passage after "?" if it asks, "=" if it is prose, or else "-".
    std::string outline(const std::string& name, std::string_view bytes,
                        std::size_t most_bytes = 1 << 20) const {
        const Documents documents = read_passages(folder.write(name, bytes), most_bytes);
        std::string text(documents.kind);
        for (const std::vector<Passage>& record : documents.records) {
            for (const Passage& passage : record) {
                text += fmt::format(" {}{}", "=?-"[static_cast<int>(passage.role)], passage.text);
            }
        }
        return text + (documents.whole ? "" : " ...");
    }

    testing::AssertionResult refuses(const std::string& name, std::string_view bytes,
                                     std::string_view cause) const {
        return fails_with([&] { outline(name, bytes); }, {name, cause});
    }

    TempFolder folder;
    const std::string good = "{\"prompt\": \"a\"}\n";
};

TEST_F(ReadingDocuments, TellsQuestionsFromAnswersInEachKind) {
    EXPECT_EQ(outline("a.txt", "\uFEFF{a}\r\n\r\nb\r\n"), "text ={a}\n\nb");
    EXPECT_EQ(outline("a.jsonl", R"({"Prompt": " a"} {"question": "b", "answer": "c"}
                                    {"prompt": ""} {"turns": ["d", "e"]})"),
              "prompts ?a ?b -c ?d ?e");
    EXPECT_EQ(outline("a.csv", "id;Question;Answer\n1;a;b\n"), "prompts ?a -b");
    EXPECT_EQ(outline("a", R"({"messages": [{"role": "system", "content": "a"},
        {"role": "user", "content": [{"type": "text", "text": "b"}, {"type": "image_url"}, "c"]},
        {"role": "user", "content": [{"type": "text", "text": null}]},
        {"role": "assistant", "content": null}, {"role": "assistant", "tool_calls": []}]})"),
              "messages -a ?b\nc");
    EXPECT_EQ(outline("a.json", R"([{"id": "x", "conversations": []}, {"conversations": [
        {"from": "Human ", "value": "a"}, {"from": "gpt", "value": "b"}]}])"),
              "sharegpt ?a -b");
}

TEST_F(ReadingDocuments, AColumnOfTextWinsOverTitlesAndOtherColumns) {
    for (const char* table : {"Prompt;;\nid;text;note\n1;a;x\n", "Question,2024\nid,text\n1,a\n",
                              "Prompt\nid,text\n1,a\n", "id,text,answer,Answer\n1,a,b,c\n"}) {
        EXPECT_EQ(outline("a.csv", table), "text =a") << table;
    }
}

TEST_F(ReadingDocuments, BrokenJsonIsNeverPlainText) {
    for (const char* name : {"a.jsonl", "a.txt"}) {
        EXPECT_TRUE(refuses(name, good + "{\"prompt\": \"b\n" + good, "line 2 is not valid JSON"));
        EXPECT_TRUE(refuses(name, good + "{\"prompt\": \"b\"", "line 2 is not valid JSON"));
        EXPECT_TRUE(refuses(name, good.substr(1) + good, "line 1 is not a JSON object"));
        EXPECT_TRUE(refuses(name, "{'prompt': 'a'}", "line 1 is not valid JSON"));
        EXPECT_TRUE(refuses(name, "[\n\"a\",\n\"b\"]", "line 2 is not a JSON object"));
        EXPECT_TRUE(refuses(name, good + R"({"promt": "b"})", "line 2 has none of the fields"));
    }
    EXPECT_TRUE(refuses("a.json", R"({"messages": [{"role": "user", "txt": "a"}]})",
                        "line 1 has a message in \"messages\" without"));
    EXPECT_TRUE(refuses("a.json", R"({"messages": [{"role": "user", "content": [{"a": 1}]}]})",
                        "line 1 has a message whose content"));
    EXPECT_TRUE(refuses("a.json", "{\"prompt\": " + std::string(600, '['), "limit of 512"));
    EXPECT_TRUE(refuses("a.csv", "a,b\n1,2\n", "has none of the columns"));
}

TEST_F(ReadingDocuments, OfALargeFileOnlyTheStartIsRead) {
    const std::string bytes = "[" + good + ",{\"prompt\": \"é\\u00e9\", \"n\": [true]}, \xFF";
    for (std::size_t most = 1 + good.size(); most < bytes.find("]}") + 2; ++most) {
        EXPECT_EQ(outline("a.json", bytes, most), "prompts ?a ...") << most;
    }
    EXPECT_EQ(outline("a.txt", "thé", 3), "text =th ...");

    // A record that lacks its end is not taken for the place of the cut.
    const std::string unclosed = good + "{\"prompt\": \"b\"\n" + good + good;
    EXPECT_TRUE(fails_with([&] { outline("a.json", unclosed, unclosed.size() - 5); }, {"line 2"}));
}

TEST_F(ReadingDocuments, ARecordIsOneDocument) {
    using Texts = std::vector<std::string>;
    EXPECT_EQ(read_documents(folder.write("a.txt", "{a}\r\n\r\nb\r\n")), Texts{"{a}\n\nb"});
    EXPECT_EQ(read_documents(folder.write("a.txt", R"({"a": 1})")), Texts{R"({"a": 1})"});
    EXPECT_EQ(read_documents(folder.write("a.jsonl", R"({"text": "a"}{"text": ""}{"Text": "b"})")),
              (Texts{"a", "b"}));
    EXPECT_EQ(read_documents(folder.write("a.jsonl", R"({"question": "a", "answer": "b"})")),
              Texts{"a\n\nb"});
}

}  // namespace
}  // namespace halfbyte
