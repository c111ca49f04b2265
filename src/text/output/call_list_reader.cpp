#include <utility>

#include "text/output/call_reader.h"
#include "text/output/scanning.h"

namespace halfbyte {
namespace {

/// Reads [{"name": ..., "arguments": {...}}, ...], or one such call without the brackets.
class CallListReader : public CallReader {
public:
    explicit CallListReader(const CallStart& start) : start_(start) {}

    Status push(char byte, OutputParts& parts) override {
        if (call_ == nullptr && byte != '{') {
            return read_punctuation(byte, parts);
        }
        if (call_ == nullptr) {
            call_ = make_json_call_reader(start_);
        }
        text_ += byte;
        tracker_.push(byte);

        Status status = call_->push(byte, parts);
        if (status == Status::reading && tracker_.depth() == 0) {
            status = call_->end_of_turn(parts);
        }
        return status == Status::reading ? status : leave_call(status, parts);
    }

    Status end_of_turn(OutputParts& parts) override {
        if (call_ != nullptr) {
            leave_call(call_->end_of_turn(parts), parts);
        }
        return called_ ? Status::ended : Status::not_a_call;
    }

private:
    Status read_punctuation(char byte, OutputParts& parts) {
        // Granite sometimes closes a call twice.
        if (is_blank(byte) || (called_ && (byte == ',' || byte == '}'))) {
            return Status::reading;
        }
        if (byte == '[' && !std::exchange(in_list_, true)) {
            return Status::reading;
        }
        return give_up(called_, byte == ']' ? "" : std::string{byte}, parts);
    }

    Status leave_call(Status status, OutputParts& parts) {
        call_.reset();
        tracker_ = {};
        std::string text = std::exchange(text_, {});
        if (status == Status::not_a_call) {
            return give_up(called_, text, parts);
        }
        called_ = true;
        return in_list_ ? Status::reading : Status::ended;
    }

    CallStart start_;
    std::unique_ptr<CallReader> call_;
    JsonTracker tracker_;
    std::string text_;  // of `call_`
    bool in_list_ = false;
    bool called_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_call_list_reader(const CallStart& start) {
    return std::make_unique<CallListReader>(start);
}

}  // namespace halfbyte
