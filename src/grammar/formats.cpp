#include "grammar/formats.h"

#include <fmt/core.h>

#include <map>
#include <set>

namespace halfbyte::grammar {
namespace {

std::string date_regex() {
    const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
    const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
    const std::string day =
        R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
    return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, by_four);
}

std::string duration_regex() {
    const std::string time = R"(T(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S))";
    const std::string date = R"((\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?|\d{1,9}M(\d{1,9}D)?|\d{1,9}D))";
    return fmt::format(R"(P({0}({1})?|{1}|\d{{1,9}}W))", date, time);
}

std::string ipv6_regex() {
    const std::string group = "[0-9a-fA-F]{1,4}";
    const auto groups = [&](int least, int most) {
        return fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
    };
    std::string regex = fmt::format("{}|::{}?|{}::", groups(8, 8), groups(1, 7), groups(7, 7));
    for (int before = 1; before < 7; ++before) {
        regex += fmt::format("|{}::{}?", groups(before, before), groups(1, 7 - before));
    }
    return regex;
}

std::string uuid_regex(std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                       version, variant);
}

std::map<std::string_view, std::string> list_formats() {
    const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string ipv4 = fmt::format(R"({0}(\.{0}){{3}})", octet);

    const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?";
    const std::string top_label = "[a-zA-Z]{2,16}";
    const std::string host = fmt::format(R"(({}\.){{0,4}}{})", label, top_label);
    const std::string email = fmt::format(R"({0}(\.{0}){{0,2}}@({1}\.){{1,3}}{2})",
                                          "[a-zA-Z0-9_+-]{1,20}", label, top_label);

    const std::string path = "([a-zA-Z0-9._~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2}){0,200}";
    const std::string fragment = "(#[a-zA-Z0-9._~=&/-]{0,40})?";
    const std::string uri = fmt::format(
        R"([a-z][a-z0-9+.-]{{0,15}}://({}|{})(:[1-9]\d{{0,3}})?([/?]{})?{}|(mailto|urn|tel|file):{})",
        host, ipv4, path, fragment, "(///)?[a-zA-Z0-9][a-zA-Z0-9._~+:@/-]{0,100}");

    return {{"date", date_regex()},
            {"time", time},
            {"date-time", date_regex() + "T" + time},
            {"duration", duration_regex()},
            {"email", email},
            {"idn-email", email},
            {"hostname", host},
            {"idn-hostname", host},
            {"ipv4", ipv4},
            {"ipv6", ipv6_regex()},
            {"ipvanyaddress", ipv4 + "|" + ipv6_regex()},
            {"uri", uri},
            {"url", uri},
            {"iri", uri},
            {"uri-reference", uri + "|/?[a-zA-Z0-9._~-][a-zA-Z0-9._~/-]{0,100}"},
            {"uuid", uuid_regex("[0-9a-fA-F]", "[0-9a-fA-F]")},
            {"uuid4", uuid_regex("4", "[89abAB]")}};
}

}  // namespace

std::optional<std::string> format_regex(std::string_view format) {
    static const std::map<std::string_view, std::string> formats = list_formats();
    const auto found = formats.find(format);
    return found == formats.end() ? std::nullopt : std::optional(found->second);
}

bool is_descriptive_format(std::string_view format) {
    static const std::set<std::string_view> formats = {
        "binary",   "password", "path",  "file-path", "directory-path",
        "textarea", "int32",    "int64", "float",     "double"};
    return formats.contains(format);
}

}  // namespace halfbyte::grammar
