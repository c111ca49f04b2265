#include "server/fields/media.h"

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "text/template_traits.h"

namespace halfbyte {

void refuse_attached_media(const Field& object) {
    if (!object) {
        return;
    }
    for (const auto& [key, value] : object.object().get_ref<const Json::object_t&>()) {
        if (is_among(key, {"attachments", "audio", "audio_data", "audio_url", "audios",
                           "experimental_attachments", "file", "file_ids", "files", "image",
                           "image_data", "image_url", "images", "input_audio", "multi_modal_data",
                           "video", "video_data", "video_url", "videos"})) {
            refuse_unless_empty(object, {key.c_str()});
        }
    }
}

const std::string& MediaReader::words_for(const Field& part) {
    const std::string& type = part["type"].string();
    if (model_.chat_template != nullptr) {
        for (const auto& [kind, words] : model_.chat_template->traits().words_for_media) {
            if (is_among(type, {kind, kind + "_url", "input_" + kind})) {
                if (replaced_++ == 0) {
                    first_replaced_ = part.name();
                }
                return words;
            }
        }
    }
    refuse_type(part);
}

std::vector<std::string> MediaReader::warnings(std::vector<std::string> others) const {
    if (replaced_ > 0) {
        others.push_back(fmt::format(
            "The model takes only text, so it was given a note in place of '{}'{}.",
            first_replaced_, replaced_ > 1 ? fmt::format(" and {} more", replaced_ - 1) : ""));
    }
    return others;
}

std::string MediaReader::warnings_member() const {
    return replaced_ > 0 ? R"(,"warnings":)" + to_text(Json(warnings())) : "";
}

}  // namespace halfbyte
