#include "server/http/codec.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include <charconv>
#include <optional>

#include "base/strings.h"

namespace halfbyte {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Text = boost::beast::string_view;

/// What a header takes in memory, besides its text.
constexpr std::size_t kHeaderOverhead = 160;

/// A head is parsed in one go, so its limit allows a header for each so many bytes.
constexpr std::size_t kBytesForEachHeader = 256;
constexpr std::size_t kLeastHeaders = 128;

/// A body's chunks may be of one byte, so a turn of the I/O thread takes only so many parts.
constexpr int kPartsInATurn = 256;

std::size_t most_headers(const Limits& limits) {
    return std::max(limits.header_bytes / kBytesForEachHeader, kLeastHeaders);
}

std::string path_of(std::string_view target) {
    target = target.substr(0, target.find('?'));
    std::string path;
    while (!target.empty()) {
        unsigned char byte = 0;
        const bool escaped = target.size() >= 3 && target[0] == '%' &&
                             std::from_chars(&target[1], &target[2] + 1, byte, 16).ptr > &target[2];
        path += escaped ? static_cast<char>(byte) : target[0];
        target.remove_prefix(escaped ? 3 : 1);
    }
    return path;
}

/// Unlike Beast's own, it sets no memory aside for a body that is merely announced.
class RequestParser : public http::basic_parser<true> {
public:
    RequestParser(const Limits& limits, IncomingRequest& incoming)
        : incoming_(incoming), headers_left_(most_headers(limits)) {
        header_limit(limits.header_bytes);
        body_limit(limits.body_bytes);
    }

private:
    void on_request_impl(http::verb verb, Text method, Text target, int version,
                         error_code& /*error*/) override {
        incoming_.framing = {.chunked = version >= 11, .head_only = verb == http::verb::head};
        incoming_.request.method = incoming_.framing.head_only ? "GET" : std::string(method);
        incoming_.request.path = path_of(target);
    }

    void on_field_impl(http::field /*field*/, Text name, Text value, error_code& error) override {
        if (headers_left_-- == 0) {
            error = http::error::header_limit;
        } else if (!incoming_.has_head) {  // Trailers are passed over.
            incoming_.request.headers.emplace(ascii_lower_case(name), value);
        }
    }

    void on_header_impl(error_code& /*error*/) override { incoming_.has_head = true; }

    std::size_t on_body_impl(Text part, error_code& /*error*/) override {
        incoming_.body.add(std::string(part));
        return part.size();
    }

    std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, Text part,
                                   error_code& error) override {
        return on_body_impl(part, error);
    }

    void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/,
                          error_code& /*error*/) override {}
    void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/,
                           error_code& /*error*/) override {}
    void on_chunk_header_impl(std::uint64_t /*size*/, Text /*extensions*/,
                              error_code& /*error*/) override {}
    void on_finish_impl(error_code& /*error*/) override {}

    IncomingRequest& incoming_;
    std::size_t headers_left_;
};

ApiError explain(const error_code& error, const Limits& limits) {
    if (error == http::error::body_limit) {
        return {413,
                fmt::format("The request's body is over the limit of {} bytes (--max-body-bytes).",
                            limits.body_bytes)};
    }
    if (error == http::error::header_limit) {
        return {431, fmt::format("The request's headers are over the limit of {} bytes, or of {} "
                                 "lines (--max-header-bytes).",
                                 limits.header_bytes, most_headers(limits))};
    }
    return {400, fmt::format("The request is not valid HTTP/1.1: {}.", error.message())};
}

}  // namespace

struct RequestReader::State {
    boost::beast::flat_buffer input;
    bool needs_more = false;              // the input ends inside a line
    std::optional<RequestParser> parser;  // writes to `current_`
};

RequestReader::RequestReader(const Limits& limits) : limits_(limits) {
    clear();
}

RequestReader::~RequestReader() = default;

void RequestReader::parse() {
    boost::beast::flat_buffer& input = state_->input;
    RequestParser& parser = *state_->parser;

    // Requests that are here already come first, or the input would grow with each of them.
    if (!backlog_.empty() && (input.size() == 0 || state_->needs_more)) {
        const std::string_view piece = backlog_.front();
        input.commit(
            piece.copy(static_cast<char*>(input.prepare(piece.size()).data()), piece.size()));
        backlog_.drop(piece.size());
    }

    error_code error;
    const auto can_go_on = [&] { return !error && input.size() > 0 && !parser.is_done(); };
    for (int part = 0; part < kPartsInATurn && can_go_on(); ++part) {
        const bool in_head = !parser.is_header_done();
        const std::size_t used = parser.put(boost::asio::const_buffer(input.data()), error);
        input.consume(used);
        current_->head_text_bytes += in_head ? used : 0;
    }

    current_->is_complete = parser.is_done();
    current_->framing.keep_alive = parser.is_done() && parser.keep_alive();
    paused_ = can_go_on();
    state_->needs_more = error == http::error::need_more;
    if (input.size() == 0) {
        input.shrink_to_fit();
    }

    // Beast's own limit restarts with each call, and leaves out chunk headers and trailers.
    const bool endless_line = state_->needs_more && input.size() > limits_.header_bytes;
    if (endless_line || current_->head_text_bytes > limits_.header_bytes) {
        error = http::error::header_limit;
    }
    if (error && error != http::error::need_more) {
        throw explain(error, limits_);
    }
}

std::size_t RequestReader::unparsed_bytes() const {
    return backlog_.size() + state_->input.size();
}

bool RequestReader::has_begun() const {
    return unparsed_bytes() > 0 || state_->parser->got_some();
}

void RequestReader::next() {
    state_->parser.emplace(limits_, current_.emplace());
}

void RequestReader::clear() {
    backlog_ = {};
    paused_ = false;
    state_ = std::make_unique<State>();
    next();
}

std::size_t RequestReader::head_bytes() const {
    return current_->head_text_bytes + current_->request.headers.size() * kHeaderOverhead;
}

std::size_t RequestReader::held_bytes() const {
    return backlog_.held_bytes() + state_->input.capacity() + head_bytes() +
           current_->body.held_bytes();
}

std::string format_head(const HttpResponse& response, bool keep_alive) {
    const auto reason = http::obsolete_reason(http::int_to_status(response.status));
    std::string text = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n",
                                   response.status, std::string_view(reason), response.content_type,
                                   keep_alive ? "keep-alive" : "close");
    for (const auto& [name, value] : response.headers) {
        text += fmt::format("{}: {}\r\n", name, value);
    }
    return text + "\r\n";
}

}  // namespace halfbyte
