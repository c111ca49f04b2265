#include "support/client.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"

namespace halfbyte {
namespace {

constexpr std::chrono::seconds kPatience{60};

template <class Address>
bool connect_to(int socket, const Address& address) {
    return ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

std::vector<std::string> Answer::events() const {
    constexpr std::string_view kPrefix = "data: ";
    std::vector<std::string> events;
    for (std::string_view rest = body; !rest.empty();) {
        const std::size_t end = rest.find("\n\n");
        if (!rest.starts_with(kPrefix) || end == std::string_view::npos) {
            fail("not an event: {}", rest);
        }
        events.emplace_back(rest.substr(kPrefix.size(), end - kPrefix.size()));
        rest.remove_prefix(end + 2);
    }
    return events;
}

Client::Client(int port, bool ipv6) : socket_(::socket(ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = kPatience.count()};
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in v4{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const sockaddr_in6 v6{AF_INET6, htons(port), 0, in6addr_loopback};
    if (!(ipv6 ? connect_to(socket_, v6) : connect_to(socket_, v4))) {
        ::close(socket_);
        fail("cannot connect to port {}", port);
    }
}

Client::~Client() {
    ::close(socket_);
}

void Client::send(std::string_view bytes) const {
    if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
        fail("the server stopped reading");
    }
}

void Client::send_post(std::string_view path, std::string_view body,
                       std::string_view headers) const {
    send(fmt::format("POST {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{}", path, headers,
                     body.size(), body));
}

Answer Client::read_head() {
    const std::string head = take_through("\r\n\r\n");
    return {.status = std::stoi(head.substr(head.find(' '))), .head = head};
}

std::string Client::read_chunk() {
    std::string chunk = take(std::stoul(take_through("\r\n"), nullptr, 16));
    take(2);
    return chunk;
}

Answer Client::read_answer() {
    constexpr std::string_view kLength = "Content-Length: ";
    Answer answer = read_head();
    if (const std::size_t at = answer.head.find(kLength); at != std::string::npos) {
        answer.body = take(std::stoul(answer.head.substr(at + kLength.size())));
        return answer;
    }
    for (std::string chunk = read_chunk(); !chunk.empty(); chunk = read_chunk()) {
        answer.body += chunk;
    }
    return answer;
}

std::string Client::read_to_end() {
    while (receive()) {
    }
    return std::exchange(input_, {});
}

Answer Client::get(std::string_view path, std::string_view headers) {
    send(fmt::format("GET {} HTTP/1.1\r\n{}\r\n", path, headers));
    return read_answer();
}

Answer Client::post(std::string_view path, std::string_view body, std::string_view headers) {
    send_post(path, body, headers);
    return read_answer();
}

bool Client::receive() {
    std::array<char, 1 << 16> buffer{};
    const ssize_t bytes = ::recv(socket_, buffer.data(), buffer.size(), 0);
    if (bytes < 0 && errno == EAGAIN) {
        fail("the server neither answers nor closes");
    }
    if (bytes > 0) {
        input_.append(buffer.data(), bytes);
    }
    return bytes > 0;
}

std::string Client::take(std::size_t bytes) {
    while (input_.size() < bytes) {
        if (!receive()) {
            fail("the server closed the connection");
        }
    }
    std::string taken = input_.substr(0, bytes);
    input_.erase(0, bytes);
    return taken;
}

std::string Client::take_through(std::string_view end) {
    std::string taken;
    while (!taken.ends_with(end)) {
        taken += take(1);
    }
    return taken;
}

bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) {
            return false;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return true;
}

}  // namespace halfbyte
