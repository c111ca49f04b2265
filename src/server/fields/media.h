#pragma once

// The models take only text. Whatever else a request carries is refused, or the client is told.

#include <string>
#include <vector>

#include "runtime/chat/chat.h"
#include "server/fields/field.h"

namespace halfbyte {

/// Refuses the members in which some APIs put media beside the text of a request, a message or a
/// part, unless they are empty.
void refuse_attached_media(const Field& object);

/// Reads the parts of one request that are not text.
class MediaReader {
public:
    explicit MediaReader(const ServedModel& model) : model_(model) {}

    /// What stands for an image, a video or a sound: the template's words for a model that cannot
    /// take it in. Refuses any other part, and these too if the template has no such words.
    const std::string& words_for(const Field& part);

    /// For the answer: the `others`, and one more if any part was replaced.
    std::vector<std::string> warnings(std::vector<std::string> others = {}) const;

    /// The same as one more member of a JSON object, with its comma. Empty if there is none.
    std::string warnings_member() const;

private:
    const ServedModel& model_;
    std::string first_replaced_;
    int replaced_ = 0;
};

}  // namespace halfbyte
