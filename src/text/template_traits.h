#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "text/dialects/dialect.h"

namespace halfbyte {

/// From the least to the most.
inline constexpr std::array<std::string_view, 6> kEfforts = {"minimal", "low",   "medium",
                                                             "high",    "xhigh", "max"};

/// What a template does with each thing that a chat can hold. A template passes over what it does
/// not know without a word, so this is found by rendering small chats.
struct TemplateTraits {
    enum class Part {
        tools,
        message_tools,
        documents,
        system,
        late_system,
        calls,
        later_calls,
        results
    };

    /// Without tools in the request, and with them.
    std::array<std::set<Part>, 2> dropped;

    /// By "image", "video" or "audio": how the template tells a model that it cannot see one.
    std::map<std::string, std::string, std::less<>> words_for_media;

    /// What turns thinking on and off. Null if nothing does.
    const TemplateSwitch* thinking_switch = nullptr;

    /// For each of `kEfforts`, the nearest that the template knows. Empty if it reads no effort.
    std::map<std::string, std::string, std::less<>> efforts;

    // Texts in which to look for a token
    std::string written;     // all that the template can write
    std::string plain_turn;  // a question and its answer
    std::string busy_turn;   // the same with reasoning and a call
};

TemplateTraits probe_template(const ChatTemplate& chat_template);

}  // namespace halfbyte
