#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "toolkit/bench/point.h"
#include "toolkit/client/api_client.h"

namespace halfbyte::bench {

struct Answer {
    Timing timing;           // all but `due`
    std::string detail;      // of a failure, in the server's words
    bool has_usage = false;  // if not, the counts are those that were asked for
};

/// Times the server-sent events of one completion or chat.
class AnswerStream {
public:
    AnswerStream(int input_len, int output_len) : input_len_(input_len), output_len_(output_len) {}

    /// The next bytes of the body, cut anywhere.
    void feed(std::string_view bytes, double now);

    Answer finish(const ApiReply& reply, double now);

private:
    void read_line(std::string_view line, double now);
    void read_chunk(std::string_view data, double now);
    std::string failure(const ApiReply& reply) const;

    int input_len_;
    int output_len_;

    std::string line_;
    Answer answer_;
    std::optional<double> first_choice_;
    std::optional<double> last_text_;
    std::string finish_reason_;
    bool done_ = false;
};

}  // namespace halfbyte::bench
