#include "server/http/http.h"

#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "support/client.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using namespace std::chrono_literals;

/// Echoes each request, but hands the exchange of one for /held to the test.
class Http : public testing::Test {
protected:
    void start(const std::string& host = "127.0.0.1") {
        server.emplace(host, 0, limits,
                       HttpHandlers{std::bind_front(&Http::handle, this),
                                    [](std::string_view /*path*/, const ApiError& e) {
                                        return HttpResponse{e.status, e.what()};
                                    }},
                       budget);
    }

    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
        if (request.path == "/held") {
            held_request = std::move(request);
            held->set_value(exchange);
        } else {
            exchange->respond({.body = request.method + " " + request.path + " " + request.body});
        }
    }

    std::shared_ptr<Exchange> hold(const Client& client, std::string_view version = "1.1") {
        auto exchange = held.emplace().get_future();
        client.send(fmt::format("GET /held HTTP/{}\r\n\r\n", version));
        return exchange.get();
    }

    Answer answer_to(std::string_view bytes) {
        Client client(server->port());
        client.send(bytes);
        return client.read_answer();
    }

    void TearDown() override { held.reset(); }

    Limits limits;
    std::shared_ptr<MemoryBudget> budget;
    std::optional<HttpRequest> held_request;
    std::optional<std::promise<std::shared_ptr<Exchange>>> held;
    std::optional<HttpServer> server;
};

TEST_F(Http, OneConnectionServesManyRequestsInOrder) {
    start();
    Client client(server->port());
    EXPECT_EQ(client.get("/a%2Fb%zz%4?query").body, "GET /a/b%zz%4 ");
    client.send(
        "POST /1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhiHEAD /2 HTTP/1.1\r\n\r\n"
        "POST /3 HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        "1\r\na\r\n2\r\nbc\r\n0\r\n\r\n");
    EXPECT_EQ(client.read_answer().body, "POST /1 hi");
    EXPECT_TRUE(mentions(client.read_head().head, {"Content-Length: 7"}));
    EXPECT_EQ(client.read_answer().body, "POST /3 abc");
    EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(Http, LargeBodiesTravelBothWays) {
    start();
    const std::string body(8 << 20, 'x');
    EXPECT_TRUE(Client(server->port()).post("/", body).body == "POST / " + body);
}

TEST_F(Http, InvitesTheBodyWhenAskedTo) {
    start();
    Client client(server->port());
    client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    EXPECT_EQ(client.read_head().status, 100);
    client.send("hi");
    EXPECT_EQ(client.read_answer().body, "POST / hi");
}

TEST_F(Http, StreamsEachWriteAtOnceAndKeepsTheConnection) {
    start();
    Client client(server->port());
    const auto exchange = hold(client);
    exchange->begin_stream();
    EXPECT_TRUE(mentions(client.read_head().head, {"text/event-stream", "chunked"}));
    exchange->write("");
    exchange->write("one");
    EXPECT_EQ(client.read_chunk(), "one");
    exchange->end_stream();
    exchange->write("too late");
    EXPECT_EQ(client.read_chunk(), "");
    EXPECT_EQ(client.get("/next").body, "GET /next ");
}

TEST_F(Http, ASilentStreamGetsComments) {
    limits.keep_alive_interval = std::chrono::milliseconds(1);
    start();
    Client client(server->port());
    const auto exchange = hold(client);
    exchange->begin_stream();
    client.read_head();
    EXPECT_EQ(client.read_chunk(), ": keep-alive\n\n");
    EXPECT_EQ(client.read_chunk(), ": keep-alive\n\n");
    EXPECT_FALSE(exchange->ended());
}

TEST_F(Http, StreamsWithoutChunksToAnOldClient) {
    start();
    Client client(server->port());
    const auto exchange = hold(client, "1.0");
    exchange->begin_stream();
    exchange->write("plain");
    exchange->end_stream();
    client.read_head();
    EXPECT_EQ(client.read_to_end(), "plain");
}

TEST_F(Http, RefusesWhatIsOverALimitAndNamesTheLimit) {
    limits.body_bytes = 1000;
    start();
    EXPECT_EQ(Client(server->port()).post("/", std::string(1000, 'x')).status, 200);
    const Answer body = Client(server->port()).post("/", std::string(8 << 20, 'x'));
    EXPECT_EQ(body.status, 413);
    EXPECT_TRUE(mentions(body.body, {"1000 bytes"}));
    EXPECT_EQ(
        answer_to("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1001\r\n\r\n").status,
        413);
    EXPECT_EQ(answer_to("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfff\r\n").status,
              413);

    const auto with_headers = [&](int count, std::size_t bytes) {
        std::string request = "GET / HTTP/1.1\r\n";
        for (int i = 0; i < count; ++i) {
            request += fmt::format("X-{}: {}\r\n", i, std::string(bytes, 'x'));
        }
        return answer_to(request + "\r\n");
    };
    EXPECT_EQ(with_headers(60, 1000).status, 200);
    EXPECT_EQ(with_headers(70, 1000).status, 431);
    EXPECT_EQ(with_headers(250, 1).status, 200);
    EXPECT_TRUE(mentions(with_headers(260, 1).body, {"256 lines", "--max-header-bytes"}));
    EXPECT_TRUE(mentions(with_headers(1, 70'000).body, {"65536 bytes"}));
    EXPECT_EQ(answer_to("not http at all\r\n\r\n").status, 400);
}

TEST_F(Http, ClosesWhenTheHeadersDoNotCome) {
    limits.header_timeout = 200ms;
    start();
    EXPECT_EQ(Client(server->port()).read_to_end(), "");
    Client client(server->port());
    client.send("GET / HT");
    EXPECT_TRUE(mentions(client.read_to_end(), {"408", "headers", "0.2 s"}));
}

TEST_F(Http, ClosesWhenTheBodyDoesNotCome) {
    limits.body_timeout = 20ms;
    start();
    Client client(server->port());
    client.send("POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab");
    EXPECT_TRUE(mentions(client.read_to_end(), {"408", "body", "0.02 s"}));
}

TEST_F(Http, HalfSentBodiesShareOneBudgetThatLeavesRoomForSmallRequests) {
    budget = std::make_shared<MemoryBudget>(5 << 20, false);
    start();
    const std::string large(2 << 20, 'x');
    EXPECT_EQ(Client(server->port()).post("/", large).status, 200);

    std::optional<Client> hoarder(server->port());
    hoarder->send("POST / HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n" + large);
    ASSERT_TRUE(eventually([&] { return budget->held() >= large.size(); }));
    const auto refusal = [&] {
        return Client(server->port()).post("/", large).body.substr(0, 199);
    };
    EXPECT_TRUE(mentions(refusal(), {"free for now", "--max-buffered-bytes"}));
    EXPECT_EQ(Client(server->port()).post("/", "small").status, 200);

    hoarder.reset();
    EXPECT_TRUE(eventually([&] { return refusal().starts_with("POST"); }));
}

TEST_F(Http, ABodyCountsUntilItsRequestIsFreed) {
    budget = std::make_shared<MemoryBudget>(3 << 19, false);
    start();
    const std::string large(600'000, 'x');
    Client first(server->port());
    auto handed_over = held.emplace().get_future();
    first.send_post("/held", large);
    const auto exchange = handed_over.get();
    EXPECT_EQ(Client(server->port()).post("/", large).status, 429);

    held_request.reset();
    EXPECT_EQ(Client(server->port()).post("/", large).status, 200);
}

TEST_F(Http, TheLongestIdleConnectionMakesWayForANewOne) {
    limits.connections = 2;
    start();
    Client older(server->port());
    older.get("/");
    Client newer(server->port());
    newer.get("/");
    newer.get("/");
    EXPECT_TRUE(mentions(Client(server->port()).get("/").head, {"keep-alive"}));
    EXPECT_EQ(older.read_to_end(), "");
    EXPECT_EQ(newer.get("/").status, 200);
}

TEST_F(Http, ClosesAnIdleConnectionButNotOneThatAwaitsItsAnswer) {
    limits.idle_timeout = limits.stall_timeout = 100ms;
    start();
    Client waiting(server->port());
    const auto exchange = hold(waiting);
    exchange->begin_stream();
    waiting.read_head();

    Client idle(server->port());
    EXPECT_EQ(idle.get("/").status, 200);
    EXPECT_EQ(idle.read_to_end(), "");
    exchange->write("still here");
    EXPECT_EQ(waiting.read_chunk(), "still here");
}

TEST_F(Http, DropsAReaderThatFallsTooFarBehind) {
    limits.stall_timeout = 1h;
    start();
    const Client client(server->port());
    const auto exchange = hold(client);
    exchange->begin_stream();
    for (int i = 0; i < 64; ++i) {
        exchange->write(std::string(1 << 20, 'x'));
    }
    EXPECT_TRUE(eventually([&] { return exchange->ended(); }));
}

TEST_F(Http, DropsAReaderThatStalls) {
    limits.stall_timeout = 20ms;
    start();
    const Client client(server->port());
    const auto exchange = hold(client);
    exchange->begin_stream();
    exchange->write(std::string(64 << 20, 'x'));
    EXPECT_TRUE(eventually([&] { return exchange->ended(); }));
}

TEST_F(Http, ReleasesTheOwnerWhenAClientLeavesAfterSendingMore) {
    start();
    std::optional<Client> client(server->port());
    const auto exchange = hold(*client);
    auto owner = std::make_shared<int>();
    const std::weak_ptr<int> watched = owner;
    exchange->keep_until_end(std::move(owner));
    client->send("GET /next HTTP/1.1\r\n\r\n");
    EXPECT_FALSE(watched.expired());
    client.reset();
    EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

TEST_F(Http, StoppingLetsAnOpenAnswerFinish) {
    start();
    Client idle(server->port());
    idle.get("/");
    Client client(server->port());
    const auto exchange = hold(client);
    const auto stopping = std::async(std::launch::async, [&] { server->stop(1h); });
    EXPECT_EQ(idle.read_to_end(), "");
    exchange->respond({.body = "late"});
    EXPECT_EQ(client.read_answer().body, "late");
    stopping.wait();
}

TEST_F(Http, SaysWhyItCannotListen) {
    start();
    const std::string port = std::to_string(server->port());
    EXPECT_TRUE(fails_with([&] { HttpServer("127.0.0.1", server->port(), limits, {}); },
                           {"127.0.0.1", port, "in use"}));
    EXPECT_TRUE(fails_with([&] { HttpServer("127.0.0.1", 70'000, limits, {}); }, {"70000"}));
}

TEST_F(Http, ListensOnIpv6) {
    try {
        start("::1");
    } catch (const Error& error) {
        GTEST_SKIP() << "this machine has no IPv6 loopback: " << error.what();
    }
    EXPECT_EQ(Client(server->port(), true).get("/").status, 200);
}

}  // namespace
}  // namespace halfbyte
