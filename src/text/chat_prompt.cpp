#include "text/chat_prompt.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <random>
#include <unordered_map>

#include "base/error.h"
#include "text/dialects/dialect.h"
#include "text/jinja/json_reader.h"
#include "text/template_traits.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

/// Digits come through a template's filters unchanged. Only the first is a 9, so that the digits
/// of a text beside them cannot shift a match.
std::string random_digits() {
    std::random_device random;
    return fmt::format("9{:08o}{:08o}", random() >> 8, random() >> 8);
}

/// It goes through the template inside each token that must stay text. It is random only so that
/// no honest text has it: whoever learns it can break a token with it, but cannot make one.
const std::string& text_mark() {
    static const std::string mark = random_digits();
    return mark;
}

/// Some vocabularies add words and runs of spaces, which any template's source has too.
bool is_wordlike(std::string_view token) {
    return std::ranges::all_of(
        token, [](unsigned char byte) { return std::isalnum(byte) + std::isspace(byte) != 0; });
}

/// Marks the control tokens in what a client wrote.
class TokenEscaper {
public:
    enum class Keep { nothing, markers };

    TokenEscaper(const ChatTemplate& chat_template, const Tokenizer& tokenizer, Meter& meter)
        : traits_(chat_template.traits()), tokenizer_(tokenizer), meter_(meter) {}

    void escape_text(std::string& text, Keep keep) {
        const auto is_chosen = [&](TokenId id) {
            const Kind kind = kind_of(id);
            return kind == Kind::control || (kind == Kind::marker && keep == Keep::nothing);
        };
        tokenizer_.mark_as_text(text, text_mark(), is_chosen, meter_);
    }

    void escape(Json& value, Keep keep = Keep::nothing) {
        if (value.is_string()) {
            escape_text(value.get_ref<std::string&>(), keep);
        } else if (value.is_array()) {
            for (Json& item : value) {
                escape(item, keep);
            }
        } else if (value.is_object()) {
            Json::object_t escaped;
            escaped.reserve(value.size());
            for (auto& [key, member] : value.get_ref<Json::object_t&>()) {
                escape(member, keep);
                escaped.emplace_back(escaped_key(key), std::move(member));
            }
            value = std::move(escaped);
        }
    }

    void escape_message(Json& message) {
        const bool trusted = message["role"] == "system" || message["role"] == "assistant";
        for (auto& [key, member] : message.get_ref<Json::object_t&>()) {
            const bool prose = key == "content" || key == "reasoning_content";
            escape(member, trusted && prose ? Keep::markers : Keep::nothing);
        }
    }

private:
    enum class Kind { plain, marker, control };

    /// Some templates make a tag of a key.
    std::string escaped_key(std::string key) {
        const auto makes_token = [&](std::string_view open) {
            std::string tag = fmt::format("{}{}>", open, key);
            escape_text(tag, Keep::nothing);
            return tag.compare(1, text_mark().size(), text_mark()) == 0;
        };
        const bool is_tag = !key.empty() && (makes_token("<") || makes_token("</"));
        escape_text(key, Keep::nothing);
        return is_tag ? key.insert(first_char(key).size, text_mark()) : key;
    }

    Kind kind_of(TokenId id) {
        const auto [entry, is_new] = kinds_.try_emplace(id, Kind::plain);
        if (is_new) {
            const std::string_view token = tokenizer_.bytes_of(id);
            if (tokenizer_.is_special(id) ||
                (!is_wordlike(token) && has_text(traits_.written, token))) {
                const bool marker = is_marker(token) || (has_text(traits_.busy_turn, token) &&
                                                         !has_text(traits_.plain_turn, token));
                entry->second = marker ? Kind::marker : Kind::control;
            }
        }
        return entry->second;
    }

    const TemplateTraits& traits_;
    const Tokenizer& tokenizer_;
    Meter& meter_;
    std::unordered_map<TokenId, Kind> kinds_;
};

/// As in transformers, space at the message's end stays only if the template would keep it.
void cut_at(std::string& prompt, const std::string& end) {
    const std::size_t place = prompt.rfind(end);
    if (place == std::string::npos) {
        fail("it does not write the last message, which so cannot be continued");
    }
    const bool trims = prompt.compare(place + end.size(), 1, " ") != 0;
    prompt.resize(place);
    if (trims) {
        prompt.erase(prompt.find_last_not_of(" \t\r\n") + 1);
    }
}

}  // namespace

ChatPrompt::ChatPrompt(ChatTemplate chat_template, Tokenizer tokenizer, Json variables,
                       Ending ending, const Requester& requester)
    : template_(std::move(chat_template)),
      tokenizer_(std::move(tokenizer)),
      meter_(requester, "the prompt") {
    Meter rendering(requester, "rendering the chat");
    TokenEscaper escaper(template_, tokenizer_, rendering);
    for (auto& [name, value] : variables.get_ref<Json::object_t&>()) {
        if (name != "messages") {
            escaper.escape(value);
        }
    }
    for (Json& message : variables["messages"]) {
        escaper.escape_message(message);
    }

    rendering.spend(jinja::bytes_as_values(weigh_json(variables)));
    const jinja::MeteredRender metered(rendering);
    fit_to_dialect(variables, template_);

    const std::string end = ending == Ending::open ? random_digits() : "";
    if (ending == Ending::open) {
        variables["messages"].back()["content"].get_ref<std::string&>() += end + " ";
    }
    try {
        marked_ = template_.render(variables);
    } catch (const CutShort&) {
        throw;
    } catch (const Error& error) {
        fail("{}", without_marks(error.what(), text_mark()));
    }
    if (ending == Ending::open) {
        cut_at(marked_, end);
    }

    dismantle(variables);
    marked_.shrink_to_fit();
    rendering = {};
    meter_.spend(2 * marked_.size());
}

void ChatPrompt::append(std::string text) {
    TokenEscaper(template_, tokenizer_, meter_).escape_text(text, TokenEscaper::Keep::markers);
    append_markup(text);
}

void ChatPrompt::append_markup(std::string_view text) {
    if (text.empty()) {
        return;
    }
    // The text doubles its room.
    meter_.spend(marked_.size() + 3 * text.size());
    marked_ += text;
}

std::string ChatPrompt::text() const {
    return without_marks(marked_, text_mark());
}

std::vector<TokenId> ChatPrompt::tokens(bool add_special_tokens, std::size_t at_most) const {
    return tokenizer_.encode(marked_, add_special_tokens, text_mark(), meter_.requester(), at_most);
}

}  // namespace halfbyte
