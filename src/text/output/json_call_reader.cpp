#include <nlohmann/json.hpp>

#include "base/parse_json.h"
#include "base/strings.h"
#include "text/output/call_reader.h"
#include "text/output/markup.h"
#include "text/output/scanning.h"

namespace halfbyte {
namespace {

/// Empty unless `json` is a string.
std::string unquoted(std::string_view json) {
    const Json value = try_parse_json(json).value_or(nullptr);
    return value.is_string() ? value.get<std::string>() : "";
}

/// Reads {"name": ..., "arguments": {...}}, with the members in either order.
class JsonCallReader : public CallReader {
public:
    Status push(char byte, OutputParts& parts) override {
        const MarkerScanner::Step step =
            tracker_.in_string() ? scanner_.push(byte, {}) : scanner_.push(byte, {kCallClose});
        for (const char passed : step.text) {
            if (!read(passed, parts)) {
                return Status::not_a_call;
            }
        }
        return step.marker.empty() ? Status::reading : end_of_turn(parts);
    }

    Status end_of_turn(OutputParts& parts) override {
        const bool cut = tracker_.in_string() || tracker_.depth() > 1;
        if (!cut && place_ == Place::value) {
            end_member(parts);
        }
        if (!named_) {
            return Status::not_a_call;
        }
        if (!cut) {
            append_part(parts, {OutputPart::Kind::call, has_arguments_ ? "" : "{}", "", true});
        }
        return Status::ended;
    }

private:
    enum class Place { before, key, value, after };

    /// False if this is no call.
    bool read(char byte, OutputParts& parts) {
        if (place_ == Place::after) {
            return named_;
        }
        const bool at_top = tracker_.depth() <= 1 && !tracker_.in_string();
        const std::string json = tracker_.push(byte);
        if (at_top && is_blank(byte)) {
            return true;
        }
        if (place_ == Place::before) {
            place_ = Place::key;
            return byte == '{';
        }

        if (at_top && byte == ':') {
            key_ = unquoted(std::exchange(text_, {}));
            place_ = Place::value;
        } else if (at_top && (byte == ',' || byte == '}')) {
            end_member(parts);
            place_ = byte == ',' ? Place::key : Place::after;
        } else {
            text_ += json;
            if (in_arguments() && text_[0] == '{') {
                write_arguments(json, parts);
            }
        }
        return true;
    }

    bool in_arguments() const {
        return place_ == Place::value && is_among(key_, {"arguments", "parameters"});
    }

    void end_member(OutputParts& parts) {
        const std::string text = std::exchange(text_, {});
        if (in_arguments()) {
            write_arguments(unquoted(text), parts);  // some models wrap the object in a string
        } else if (const std::string name = key_ == "name" ? unquoted(text) : "";
                   !name.empty() && !named_) {
            named_ = true;
            append_part(parts, {OutputPart::Kind::call, std::exchange(early_, {}), name});
        }
        key_.clear();
    }

    void write_arguments(const std::string& json, OutputParts& parts) {
        has_arguments_ = has_arguments_ || !json.empty();
        if (named_) {
            append_part(parts, {OutputPart::Kind::call, json});
        } else {
            early_ += json;
        }
    }

    MarkerScanner scanner_;
    JsonTracker tracker_;
    Place place_ = Place::before;
    std::string key_;
    std::string text_;   // the key or the value so far
    std::string early_;  // arguments that came before the name
    bool named_ = false;
    bool has_arguments_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader(const CallStart& /*start*/) {
    return std::make_unique<JsonCallReader>();
}

}  // namespace halfbyte
