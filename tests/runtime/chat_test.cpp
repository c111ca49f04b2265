#include "runtime/chat/chat.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/scripted_model.h"
#include "support/temp_folder.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

class Chat : public testing::Test {
protected:
    void use_template(const std::string& source) {
        chat_template = ChatTemplate::load(kTinyModel, folder.write("chat.jinja", source));
        model.served.chat_template = &chat_template.value();
        model.served.markup = detect_markup(chat_template.value());
    }

    GenerationRequest ask(Conversation conversation = {}) const {
        conversation.add_message("user", "Hi");
        GenerationRequest request = make_request(model.served);
        add_chat(request, model.served, std::move(conversation));
        return request;
    }

    std::string prompt_of(Conversation conversation) const {
        return tiny_tokenizer().decode(ask(std::move(conversation)).prompts.at(0), false);
    }

    TempFolder folder;
    std::optional<ChatTemplate> chat_template;
    ScriptedModel model;
};

TEST_F(Chat, ThePromptsEndSaysWhereReasoningStarts) {
    const auto start_after = [&](const std::string& source) {
        use_template(source);
        return ask().parser.reasoning;
    };
    EXPECT_EQ(start_after("<|assistant|><think>\n\n"), ReasoningStart::inside);
    EXPECT_EQ(start_after("<think>\n\n</think>\n\n"), ReasoningStart::none);
    EXPECT_EQ(start_after("<|user|><think><|assistant|>"), ReasoningStart::optional);
    EXPECT_EQ(start_after("<|assistant|>"), ReasoningStart::none);
}

TEST_F(Chat, ThinkingIsAskedForInEachDialectsWords) {
    use_template(
        "{{ thinking_mode }} {{ clear_thinking }} {{ drop_thinking }} {{ preserve_thinking }}");
    EXPECT_EQ(prompt_of({.thinking = {.enabled = true, .clears_history = true}}),
              "enabled True True False");
    EXPECT_EQ(prompt_of({.thinking = {.enabled = false, .clears_history = false}}),
              "disabled False False True");
}

TEST_F(Chat, APrefillClosesReasoningThatTheTemplatesSourceDoesNotSpell) {
    use_template("{{ '<' ~ 'think>' }}");
    EXPECT_EQ(prompt_of({.prefill = "So"}), "<think></think>So");
}

TEST_F(Chat, ADevelopersMessageIsASystemMessage) {
    use_template("{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}");
    Conversation conversation;
    conversation.add_message("developer", "Be brief.");
    EXPECT_EQ(prompt_of(std::move(conversation)), "system: Be brief.;user: Hi;");
}

TEST_F(Chat, TheLeastPenaltyMayComeAsAFloatOrAsADouble) {
    for (const double least : {0.01, double{0.01F}}) {
        const GenerationRequest request = make_request(model.served, {.repetition_penalty = least});
        EXPECT_EQ(request.sampling.repetition_penalty, 0.01F);
    }
}

TEST_F(Chat, ARefusalNamesTheCallersField) {
    use_template("{{ messages[-1].content }}");
    Conversation conversation{.messages_field = "input"};
    conversation.add_message("system", "Be brief.");
    EXPECT_TRUE(fails_with([&] { ask(std::move(conversation)); }, {"'input'", "a system message"}));
    EXPECT_TRUE(fails_with([&] { make_request(model.served, {.top_p = 2}, "params."); },
                           {"'params.top_p'", "from 0 to 1, but is 2"}));
}

}  // namespace
}  // namespace halfbyte
