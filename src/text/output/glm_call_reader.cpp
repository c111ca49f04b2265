#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>

#include "base/strings.h"
#include "text/output/argument_value.h"
#include "text/output/call_reader.h"
#include "text/output/markup.h"

namespace halfbyte {
namespace {

class GlmCallReader : public CallReader {
public:
    explicit GlmCallReader(const Json& schemas) : schemas_(schemas) {}

    Status push(char byte, OutputParts& parts) override {
        if (name_.empty()) {
            return read_name(byte, parts);
        }
        if (value_) {
            read_value(byte, parts);
            return Status::reading;
        }
        return read_key(byte, parts);
    }

    Status end_of_turn(OutputParts& parts) override {
        if (name_.empty()) {
            // With neither arguments nor a closing tag, only a known name shows it to be a call.
            if (!scanner_.held().empty() || !schemas_.contains(trimmed(text_))) {
                return Status::not_a_call;
            }
            begin(parts);
        }
        return value_ || in_argument_ ? Status::ended : close(parts);
    }

private:
    static constexpr std::size_t kMaxNameBytes = 512;

    Status read_name(char byte, OutputParts& parts) {
        const MarkerScanner::Step step = scanner_.push(byte, {kKeyOpen, kCallClose});
        text_ += step.text;
        if (!may_be_name() || (!step.marker.empty() && trimmed(text_).empty())) {
            return Status::not_a_call;
        }
        if (step.marker.empty()) {
            return Status::reading;
        }
        begin(parts);
        in_argument_ = step.marker == kKeyOpen;
        return in_argument_ ? Status::reading : close(parts);
    }

    /// An unknown name is passed on, so that the client can correct the model. Prose is not.
    bool may_be_name() const {
        const std::string_view name = trimmed(text_);
        const auto begins_so = [&](const auto& tool) { return tool.first.starts_with(name); };
        return text_.size() <= kMaxNameBytes &&
               (name.find_first_of(" \n\t<`") == std::string_view::npos ||
                std::ranges::any_of(schemas_.get_ref<const Json::object_t&>(), begins_so));
    }

    void begin(OutputParts& parts) {
        name_ = trimmed(text_);
        text_.clear();
        append_part(parts, {.kind = OutputPart::Kind::call, .name = name_});
    }

    Status read_key(char byte, OutputParts& parts) {
        const MarkerScanner::Step step =
            scanner_.push(byte, {kKeyOpen, kKeyClose, kValueOpen, kCallClose});
        text_ += step.text;
        if (step.marker == kCallClose) {
            return close(parts);
        }
        if (step.marker == kKeyOpen) {
            in_argument_ = true;
            text_.clear();
        } else if (step.marker == kValueOpen) {
            open_value(parts);
        }
        return Status::reading;
    }

    void open_value(OutputParts& parts) {
        const std::string_view key = trimmed(text_);
        const auto tool = schemas_.find(name_);
        value_.emplace(tool == schemas_.end() ? ArgumentTypes() : argument_types(*tool, key));
        write(parts, (arguments_++ == 0 ? "{\"" : ",\"") + json_escaped(key) + "\":");
        text_.clear();
    }

    void read_value(char byte, OutputParts& parts) {
        const MarkerScanner::Step step =
            value_->in_json_string() ? scanner_.push(byte, {}) : scanner_.push(byte, {kValueClose});
        write(parts, value_->push(step.text));
        if (!step.marker.empty()) {
            write(parts, value_->finish());
            value_.reset();
            in_argument_ = false;
        }
    }

    Status close(OutputParts& parts) const {
        append_part(parts, {OutputPart::Kind::call, arguments_ == 0 ? "{}" : "}", "", true});
        return Status::ended;
    }

    static void write(OutputParts& parts, std::string json) {
        append_part(parts, {OutputPart::Kind::call, std::move(json)});
    }

    const Json& schemas_;
    MarkerScanner scanner_;
    std::string name_;
    std::string text_;  // the name or the key so far
    bool in_argument_ = false;
    std::optional<ArgumentValue> value_;
    int arguments_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> make_glm_call_reader(const Json& schemas) {
    return std::make_unique<GlmCallReader>(schemas);
}

}  // namespace halfbyte
