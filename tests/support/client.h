#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

struct Answer {
    int status = 0;
    std::string head;
    std::string body;

    /// What follows "data: " in each server-sent event of the body.
    std::vector<std::string> events() const;
};

/// A blocking HTTP client on the loopback interface, plain enough to misbehave on purpose.
/// Throws if the server stays silent for very long.
class Client {
public:
    explicit Client(int port, bool ipv6 = false);
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    void send(std::string_view bytes) const;

    /// Each of the `headers` ends in CRLF.
    void send_post(std::string_view path, std::string_view body,
                   std::string_view headers = "") const;

    Answer read_head();
    std::string read_chunk();
    Answer read_answer();

    /// Everything up to the server's closing the connection.
    std::string read_to_end();

    Answer get(std::string_view path, std::string_view headers = "");
    Answer post(std::string_view path, std::string_view body, std::string_view headers = "");

private:
    bool receive();
    std::string take(std::size_t bytes);
    std::string take_through(std::string_view end);

    int socket_;
    std::string input_;
};

/// Waits for another thread to make `condition` true. False if it never does.
bool eventually(const std::function<bool()>& condition);

}  // namespace halfbyte
