#include "runtime/generation.h"

#include <gtest/gtest.h>

#include <random>
#include <utility>

#include "runtime/text_decoder.h"
#include "support/client.h"
#include "support/scripted_model.h"

namespace halfbyte {
namespace {

using Ids = std::vector<TokenId>;

Ids operator+(Ids left, const Ids& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

Ids ids_of(const Delta& delta) {
    Ids ids;
    for (const OutputToken& token : delta.tokens) {
        ids.push_back(token.score.id);
    }
    return ids;
}

Update update_of(const Ids& ids) {
    Update update;
    for (const TokenId id : ids) {
        update.tokens.push_back({id});
    }
    return update;
}

/// Bit i of `cuts` ends an update after token i. The last update reports the length limit.
Delta decode(const Ids& ids, std::vector<std::string> stops, unsigned cuts = 0) {
    TextDecoder decoder(tiny_tokenizer(), {{kEndToken}, std::move(stops)});
    Delta whole;
    Ids group;
    for (std::size_t i = 0; i < ids.size(); ++i) {
        group.push_back(ids[i]);
        const bool last = i + 1 == ids.size();
        if (last || (cuts >> i & 1) != 0) {
            Update update = update_of(std::exchange(group, {}));
            update.finish = last ? std::optional(Finish::length) : std::nullopt;
            if (std::optional<Delta> delta = decoder.push(std::move(update))) {
                whole.append(std::move(*delta));
            }
        }
    }
    return whole;
}

TEST(TextDecoder, CutsAtAStopStringHoweverTheTokensAreGrouped) {
    for (unsigned cuts = 0; cuts < 32; ++cuts) {
        const Delta result = decode(spell("a##bcd"), {"##"}, cuts);
        EXPECT_EQ(result.text, "a");
        EXPECT_EQ(ids_of(result), spell("a"));
        EXPECT_EQ(result.generated, 3);
        EXPECT_EQ(result.finish, Finish::stop);
    }
}

TEST(TextDecoder, AnEndTokenIsCountedButNotShownAndBeatsTheLengthLimit) {
    for (unsigned cuts = 0; cuts < 8; ++cuts) {
        const Delta result = decode(spell("x") + Ids{kEndToken} + spell("yz"), {"xy"}, cuts);
        EXPECT_EQ(result.text, "x");
        EXPECT_EQ(ids_of(result), spell("x") + Ids{kEndToken});
        EXPECT_EQ(result.generated, 2);
        EXPECT_EQ(result.finish, Finish::stop);
    }
}

TEST(TextDecoder, AStopStringMayBeginAndEndInsideTokens) {
    const Ids ids = tiny_tokenizer().encode(" the and it", false);
    ASSERT_EQ(ids.size(), 3);
    const Delta result = decode(ids, {"nd", "he an"});
    EXPECT_EQ(result.text, " t");
    EXPECT_EQ(ids_of(result), Ids{ids[0]});
    EXPECT_EQ(result.generated, 2);
}

TEST(TextDecoder, HoldsBackOnlyWhatMayBeginAStopString) {
    TextDecoder decoder(tiny_tokenizer(), {.stop_strings = {"aab"}});
    EXPECT_EQ(decoder.push(update_of(spell("xa")))->text, "x");
    EXPECT_EQ(decoder.push(update_of(spell("a")))->text, "");
    EXPECT_EQ(decoder.push(update_of(spell("a")))->text, "a");
    EXPECT_EQ(decoder.push(update_of(spell("c")))->text, "aac");
}

TEST(TextDecoder, AgreesWithASearchOfTheWholeText) {
    const std::vector<std::string> letters{"a", "b", "é", "🦀"};
    std::mt19937 random(1);
    const auto word = [&](unsigned length) {
        std::string text;
        while (length-- > 0) {
            text += letters[random() % letters.size()];
        }
        return text;
    };
    for (int round = 0; round < 300; ++round) {
        const std::string text = word(7);
        const std::string stop = word(1 + random() % 3);
        const std::size_t at = text.find(stop);
        const bool found = at != std::string::npos;

        const Delta result = decode(spell(text), {stop}, random());
        ASSERT_EQ(result.text, text.substr(0, at)) << text << " " << stop;
        ASSERT_EQ(ids_of(result), spell(result.text));
        ASSERT_EQ(result.generated, found ? at + stop.size() : text.size());
        ASSERT_EQ(result.finish, found ? Finish::stop : Finish::length);
    }
}

TEST(TextDecoder, SpecialTokensAndUnusedIdsLeaveACharacterWhole) {
    const Delta result = decode(spell("\xC3") + Ids{kSpecialToken, kUnusedId} + spell("\xA9!"), {});
    EXPECT_EQ(result.text, "é!");
    EXPECT_EQ(result.generated, 5);
    EXPECT_EQ(result.tokens.back().offset, 1);
}

TEST(Generation, IsReadWithoutAServer) {
    ScriptedModel model;
    model.executor.say(spell("hey"));
    GenerationRequest request = make_request(model.served);
    request.prompts = {spell("12345")};
    request.choices = 2;

    Generation generation(model.served, request);
    std::vector<std::string> texts(2);
    while (!generation.done()) {
        for (const Delta& delta : generation.wait()) {
            texts.at(delta.index) += delta.text;
        }
    }
    EXPECT_EQ(texts, std::vector<std::string>(2, "hey"));
    EXPECT_EQ(generation.usage().prompt_tokens, 5);
    EXPECT_EQ(generation.usage().completion_tokens, 8);
    EXPECT_TRUE(generation.wait().empty());
}

TEST(Generation, AStopStringCancelsItsChoiceInTheEngine) {
    ScriptedModel model;
    model.executor.say(spell("a#bcdefgh"));
    model.executor.pause_after(4);
    GenerationRequest request = make_request(model.served);
    request.prompts = {spell("1")};
    request.stop_strings = {"#"};

    Generation generation(model.served, request);
    model.executor.wait_until_paused();
    EXPECT_EQ(generation.wait().back().finish, Finish::stop);
    EXPECT_EQ(generation.usage().completion_tokens, 2);

    model.executor.resume();
    EXPECT_TRUE(eventually([&] { return model.engines.stats().running == 0; }));
    EXPECT_LE(model.engines.stats().steps, 6);
}

}  // namespace
}  // namespace halfbyte
