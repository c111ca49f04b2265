#include "text/grammar/rules_fixture.h"
#include "text/grammar/spelling.h"

namespace halfbyte {
namespace {

void expect_format(const std::string& name, std::vector<std::string> good,
                   std::vector<std::string> bad) {
    std::ranges::transform(good, good.begin(), grammar::json_quoted);
    std::ranges::transform(bad, bad.begin(), grammar::json_quoted);
    tagged_vocabulary().expect(schema_rules(R"({"format":")" + name + "\"}"), good, bad);
}

TEST(Formats, OfTime) {
    expect_format("date", {"2000-02-29"}, {"1900-02-29"});
    expect_format("date-time", {"2024-04-30T23:59:59.5+05:30", "2024-04-30t00:00:00.0123456789z"},
                  {"2024-04-31T23:59:59Z"});
    expect_format("time", {"08:00:00Z"}, {"24:00:00Z"});
    expect_format("duration", {"P1Y2M3DT4H", "PT10000000000S"}, {"P1H"});
}

TEST(Formats, OfResources) {
    expect_format("uri",
                  {"https://example.org:8080/a%20b?c=d#e", "http://127.0.0.1:30000/v1",
                   "s3://team-logs/a.gz", "postgres://u:p@db:5432/x", "http://[::1]:80/",
                   "data:text/plain;base64,aGk=", "file:///etc/hosts", "urn:isbn:1",
                   "a:", "https://example.org/" + std::string(300, 'p')},
                  {"example.org", "http://a b", "http://a/%zz", "http://[::1/", "http://a:b:c/",
                   "http://a/é", "a:#b#c"});
    expect_format("uri-reference", {"", "../a:b?c#d", "//host/a", "#top", "mailto:a@b"}, {"1:a"});
    expect_format("iri", {"https://例え.jp/é"}, {"é"});
    expect_format("iri-reference", {"é/ü"}, {"a b"});
    expect_format("uri-template", {"file:///{+path}/a{?q,n:3}"}, {"{a", "{}"});
    expect_format("json-pointer", {"", "/a~1b/0"}, {"a", "/~2"});
    expect_format("relative-json-pointer", {"0#", "2/a"}, {"/a", "01"});
}

TEST(Formats, OfAddresses) {
    const std::string label(63, 'a');
    expect_format("email",
                  {"a.b+c@mail.example.org", "o'neil@example.com", "root@localhost", "a.b.c.d@e.f",
                   "\"a b\"@example.org", "a@[10.0.0.1]"},
                  {"a..b@example.org", "a@-b.org", "é@example.org"});
    expect_format("idn-email", {"é@bücher.de"}, {"é"});
    expect_format("hostname", {"a-b.example.org", "db1", "a.b.c.d.svc.cluster.local", label},
                  {"-a.org", "10.0.0.1", label + "a", fmt::format("{0}.{0}.{0}.{0}", label)});
    expect_format("idn-hostname", {"bücher.de", "例え.jp", "a.b.c.d.example.org"}, {"-é.de"});
    expect_format("ipv4", {"10.0.255.1"}, {"10.0.256.1"});
    expect_format("ipv6", {"2001:db8::1", "::", "::ffff:10.0.0.1"}, {"1::2::3", "1:2:3:4:5:6:7"});
    expect_format("uuid", {"123e4567-e89b-12d3-a456-426614174000"}, {"123e4567-e89b"});
}

TEST(Formats, OfRegexes) {
    expect_format("regex", {R"(^(?:[a-z0-9_-]+\.)*(a|b{2,10}?)\d$)"},
                  {"(a", "*", "[z-a]", "a{2,1}"});
}

TEST(Formats, ThatNoDraftDefinesAreAnnotations) {
    tagged_vocabulary().expect(schema_rules(R"({"type":"string","format":"color"})"), {R"("x y")"},
                               {"1"});
    tagged_vocabulary().expect(schema_rules(R"({"type":"integer","format":"uint8"})"), {"3"},
                               {"\"3\""});
}

}  // namespace
}  // namespace halfbyte
