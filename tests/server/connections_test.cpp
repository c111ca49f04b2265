// What connections hold of the memory budget, and how tenants share them.

#include <gtest/gtest.h>

#include <deque>
#include <future>

#include "server/http/codec.h"
#include "server/http/http.h"
#include "support/client.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

/// The header X-Tenant names a request's tenant. One for /held is handed to the test, one for
/// /large gets 8 MiB, and the others get their path.
class Connections : public testing::Test {
protected:
    void start(std::size_t bytes = 64 << 20) {
        budget = std::make_shared<MemoryBudget>(bytes, true);
        server.emplace("127.0.0.1", 0, limits,
                       HttpHandlers{.request = std::bind_front(&Connections::handle, this),
                                    .error =
                                        [](std::string_view /*path*/, const ApiError& error) {
                                            return HttpResponse{error.status, error.what()};
                                        },
                                    .tenant =
                                        [](const HttpRequest& request) {
                                            return std::string(request.header("x-tenant"));
                                        }},
                       budget);
    }

    void handle(const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
        if (request.surplus) {
            exchange->respond({.status = 429});
        } else if (request.path == "/held") {
            held->set_value(exchange);
        } else {
            exchange->respond(
                {.body = request.path == "/large" ? std::string(8 << 20, 'x') : request.path});
        }
    }

    std::shared_ptr<Exchange> hold(const Client& client, std::string_view tenant = "a") {
        auto exchange = held.emplace().get_future();
        client.send(fmt::format("GET /held HTTP/1.1\r\nX-Tenant: {}\r\n\r\n", tenant));
        return exchange.get();
    }

    void TearDown() override { held.reset(); }

    Limits limits;
    std::shared_ptr<MemoryBudget> budget;
    std::optional<std::promise<std::shared_ptr<Exchange>>> held;
    std::optional<HttpServer> server;
};

TEST_F(Connections, ABodyHoldsWhatHasArrivedAndNotWhatIsAnnounced) {
    start();
    std::optional<Client> client(server->port());
    client->send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 30000000\r\n\r\n");
    client->read_head();
    EXPECT_EQ(budget->peak(), 0);

    client->send(std::string(3'000'000, 'x'));
    EXPECT_TRUE(eventually([&] { return budget->held() > 2'990'000; }));
    EXPECT_LT(budget->peak(), 3'500'000);
    client.reset();
    EXPECT_TRUE(eventually([&] { return budget->held() == 0; }));
}

TEST_F(Connections, ATenantsBodiesLeaveRoomForAnothers) {
    start(10 << 20);
    const Client hoarder(server->port());
    hoarder.send("POST / HTTP/1.1\r\nX-Tenant: a\r\nContent-Length: 30000000\r\n\r\n" +
                 std::string(7'800'000, 'x'));
    ASSERT_TRUE(eventually([&] { return budget->held() >= 7'800'000; }));

    const std::string body(500'000, 'x');
    EXPECT_EQ(Client(server->port()).post("/", body, "X-Tenant: a\r\n").status, 429);
    EXPECT_EQ(Client(server->port()).post("/", body, "X-Tenant: b\r\n").status, 200);
}

TEST_F(Connections, AProbeNeedsNoPartOfTheBudgetButLargeHeadersAndAnswersDo) {
    start(1);
    EXPECT_EQ(Client(server->port()).get("/livez").status, 200);
    for (const Answer& answer :
         {Client(server->port()).get("/", "X: " + std::string(9000, 'x') + "\r\n"),
          Client(server->port()).get("/large")}) {
        EXPECT_EQ(answer.status, 400);
        EXPECT_TRUE(mentions(answer.body, {"--max-buffered-bytes"}));
    }
}

TEST_F(Connections, UnsentOutputIsCountedAndEndsWithTheBudget) {
    limits.unread_bytes = 1 << 30;
    start(24 << 20);
    const Client stalled(server->port());
    const auto exchange = hold(stalled);
    exchange->begin_stream();
    exchange->write(std::string(16 << 20, 'x'));
    EXPECT_TRUE(eventually([&] { return exchange->lags() && budget->held() > 15 << 20; }));

    exchange->write(std::string(16 << 20, 'x'));
    EXPECT_TRUE(eventually([&] { return exchange->ended() && budget->held() == 0; }));
}

TEST_F(Connections, AWriterResumesOnceTheClientHasTakenEverything) {
    start();
    Client client(server->port());
    const auto exchange = hold(client);
    std::atomic<bool> resumed = false;
    exchange->begin_body();
    exchange->write(std::string(16 << 20, 'x'));
    exchange->when_drained([&] { resumed = true; });
    EXPECT_TRUE(mentions(client.read_head().head, {"application/json", "chunked"}));
    EXPECT_FALSE(resumed);
    EXPECT_EQ(client.read_chunk().size(), 16 << 20);
    EXPECT_TRUE(eventually([&] { return resumed.load(); }));
}

TEST_F(Connections, ALongPipelineIsCountedAndAnsweredInOrder) {
    constexpr int kRequests = 3000;
    start();
    Client client(server->port());
    const auto exchange = hold(client);
    std::string requests;
    for (int i = 0; i < kRequests; ++i) {
        requests += fmt::format("POST /{} HTTP/1.1\r\nContent-Length: 100\r\n\r\n{:100}", i, "");
    }
    client.send(requests);
    EXPECT_TRUE(eventually([&] { return budget->held() > requests.size() * 9 / 10; }));

    exchange->respond({});
    client.read_answer();
    for (int i = 0; i < kRequests; ++i) {
        ASSERT_EQ(client.read_answer().body, fmt::format("/{}", i));
    }
    EXPECT_TRUE(eventually([&] { return budget->held() == 0; }));
}

TEST_F(Connections, ATenantWhoHasThemAllGivesUpItsNewestDownToAnEqualShare) {
    limits.connections = 4;
    start();
    std::deque<Client> clients;
    std::vector<std::shared_ptr<Exchange>> exchanges;
    for (const char* tenant : {"a", "a", "a", "a", "b", "b"}) {
        exchanges.push_back(hold(clients.emplace_back(server->port()), tenant));
    }
    for (const char* header : {"X-Tenant: a\r\n", "X-Tenant: b\r\n"}) {
        // Each would have one more than the other, who keeps its own.
        EXPECT_EQ(Client(server->port()).get("/", header).status, 429);
    }
    for (std::size_t i = 0; i < exchanges.size(); ++i) {
        EXPECT_EQ(exchanges[i]->ended(), i == 2 || i == 3) << i;
    }
}

TEST_F(Connections, RefusalsNameTheirFlags) {
    limits.body_bytes = 10;
    limits.header_bytes = 100;
    limits.body_timeout = std::chrono::milliseconds(1);
    start();
    const std::string much(200, 'x');
    EXPECT_TRUE(mentions(Client(server->port()).post("/", much).body, {"(--max-body-bytes)"}));
    EXPECT_TRUE(mentions(Client(server->port()).get("/" + much).body, {"(--max-header-bytes)"}));
    Client slow(server->port());
    slow.send("POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\n");
    EXPECT_TRUE(mentions(slow.read_answer().body, {"(--body-timeout)"}));
}

TEST(RequestReader, TakesABodyOfTinyChunksInManyTurns) {
    std::string text = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (int chunk = 0; chunk < 5000; ++chunk) {
        text += "1\r\nx\r\n";
    }
    const Limits limits;
    RequestReader reader(limits);
    reader.add(text + "0\r\n\r\n");

    for (std::size_t read = 0; reader.has_backlog(); read = reader.current().body.size()) {
        reader.parse();
        EXPECT_LE(reader.current().body.size() - read, 256);
    }
    ASSERT_TRUE(reader.current().is_complete);
    EXPECT_EQ(reader.current().body.take_all(), std::string(5000, 'x'));
}

}  // namespace
}  // namespace halfbyte
