#include "text/grammar/schema.h"

#include <fmt/core.h>

#include <map>

namespace halfbyte::grammar {
namespace {

constexpr int kLongestHostname = 253;
constexpr int kLongestIdnHostname = 50;  // Punycode may make it five times as long

const std::string kPercentCode = "%[0-9a-fA-F]{2}";
const std::string kHostLabel = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";

// RFC 3987's characters beyond ASCII, up to the end of the ideographs.
const std::string kIriChars =
    R"(\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\u{10000}-\u{1fffd}\u{20000}-\u{2fffd}\u{30000}-\u{3fffd})";

std::string date_regex() {
    const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
    const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
    const std::string day =
        R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
    return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, by_four);
}

std::string duration_regex() {
    const std::string time = "T(NH(NM(NS)?)?|NM(NS)?|NS)";
    const std::string date = "(NY(NM(ND)?)?|NM(ND)?|ND)";
    std::string regex;
    for (const char letter : fmt::format("P({0}({1})?|{1}|NW)", date, time)) {
        regex += letter == 'N' ? R"(\d{1,20})" : std::string(1, letter);
    }
    return regex;
}

std::string ipv4_regex() {
    return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

/// RFC 3986, section 3.2.2.
std::string ipv6_regex() {
    const std::string group = "[0-9a-fA-F]{1,4}";
    const auto up_to = [&](int most) {
        return most == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, most - 1);
    };
    const auto ending = [&](int groups) {
        return fmt::format("({0}:){{{1}}}({0}:{0}|{2})", group, groups - 2, ipv4_regex());
    };
    std::string regex = fmt::format("{}|{}::{}|{}::", ending(8), up_to(6), group, up_to(7));
    for (int after = 2; after < 8; ++after) {
        regex += fmt::format("|{}::{}", up_to(7 - after), ending(after));
    }
    return regex;
}

/// RFC 3986, appendix A. With `wide` characters it is an IRI.
std::string uri_regex(std::string_view wide, bool may_be_relative) {
    const auto chars = [&](std::string_view more) {
        return fmt::format("([a-zA-Z0-9._~!$&'()*+,;={}{}-]|{})", wide, more, kPercentCode);
    };
    const std::string authority =
        fmt::format(R"(({}*@)?(\[({}|v[0-9a-fA-F]+\.[\w.~!$&'()*+,;=:-]+)\]|{}*)(:\d*)?)",
                    chars(":"), ipv6_regex(), chars(""));
    const std::string scheme = "([a-zA-Z][a-zA-Z0-9+.-]*:)";
    const std::string rest = fmt::format("(/{}*)?", chars(":@/"));
    const std::string path = fmt::format("/?({}+{})?", chars(":@"), rest);
    const std::string relative =
        fmt::format("|/({}+{})?|({}+{})?", chars(":@"), rest, chars("@"), rest);
    return fmt::format(R"(({0}{1}//{2}{3}|{0}{4}{5})(\?{6}*)?(#{6}*)?)", scheme,
                       may_be_relative ? "?" : "", authority, rest, path,
                       may_be_relative ? relative : "", chars(":@/?"));
}

/// RFC 5321, section 4.1.2. With `wide` characters it is that of RFC 6531.
std::string email_regex(std::string_view wide) {
    return fmt::format(
        R"(({0}(\.{0})*|"([ !#-\[\]-~{1}]|\\[ -~])*")@({2}(\.{2})*|\[({3}|IPv6:({4}))\]))",
        fmt::format("[a-zA-Z0-9!#$%&'*+/=?^_`{{|}}~{}-]+", wide), wide,
        fmt::format("[a-zA-Z0-9{0}]+(-+[a-zA-Z0-9{0}]+)*", wide), ipv4_regex(), ipv6_regex());
}

/// A label must fit 63 bytes once it is in Punycode, as these short ones do.
std::string idn_label_regex() {
    const std::string small = R"([a-z0-9\u00df-\u00f6\u00f8-\u00ff\u03b1-\u03c9\u0430-\u045f])";
    const std::string east = R"([a-z0-9\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fa5\uac00-\ud7a3])";
    return fmt::format("({0}(-?{0}){{0,19}}|{1}{{1,12}})", small, east);
}

/// RFC 6570, section 2.
std::string uri_template_regex() {
    const std::string variable =
        fmt::format(R"((\w(\.?\w|{})*(:[1-9]\d{{0,2}}|\*)?))", kPercentCode);
    return fmt::format(R"(([!#$&(-;=?-\[\]_a-z~{0}]|{1}|\{{[+#./;?&]?{2}(,{2})*\}})*)", kIriChars,
                       kPercentCode, variable);
}

/// What ECMAScript and Python share, with groups up to four deep.
std::string regex_regex() {
    std::string range = "0-0";
    std::string counts = R"([1-9]?\d{1,2},?|\d,[1-9]\d{1,2}|[1-9]\d,[1-9]\d\d)";
    for (const std::string_view run : {"09", "AZ", "az"}) {
        for (char first = run[0]; first <= run[1]; ++first) {
            range += fmt::format("|{0}-[{0}-{1}]", first, run[1]);
        }
    }
    for (char digit = '0'; digit <= '9'; ++digit) {
        counts += fmt::format("|{0},[{0}-9]", digit);
        counts += digit < '9' ? fmt::format(R"(|{0}\d,[{1}-9]\d)", digit, digit - '0' + 1) : "";
    }
    const std::string escape = R"(\\[dDwWsSnrtfv!-/:-@\[-`{-~])";
    const std::string set = fmt::format(
        R"(\[(\^?([^\\\[\]^-]|{0}|{1})([^\\\[\]-]|{0}|{1})*-?|\^?-([^\\\[\]-]|{0}|{1})*)\])",
        escape, range);

    std::string regex;
    for (int depth = 0; depth <= 4; ++depth) {
        const std::string group = depth == 0 ? "" : fmt::format(R"(|\((\?[:=!])?{}\))", regex);
        regex = fmt::format(
            R"((([^\\\[\](){{}}|^$*+?]|{}|{}{})(([*+?]|\{{({})\}})\??)?|[|^$]|\\[bB])*)", escape,
            set, group, counts);
    }
    return regex;
}

std::string uuid_regex(std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                       version, variant);
}

std::map<std::string_view, Format> list_formats() {
    const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = clock + R"(:[0-5]\d(\.\d{1,20})?([Zz]|[+-])" + clock + ")";
    const std::string pointer = "(/([^/~]|~[01])*)*";
    const auto whole = [](const std::string& regex) { return Format{"^(" + regex + ")$"}; };

    // A name whose last label is a number would be an address.
    const auto host = [](const std::string& label) {
        return fmt::format(R"(^(?!(.*\.)?\d+$)({0}\.)*{0}$)", label);
    };

    return {{"date", whole(date_regex())},
            {"time", whole(time)},
            {"date-time", whole(date_regex() + "[Tt]" + time)},
            {"duration", whole(duration_regex())},
            {"email", whole(email_regex(""))},
            {"idn-email", whole(email_regex(kIriChars))},
            {"hostname", {host(kHostLabel), kLongestHostname}},
            {"idn-hostname", {host(idn_label_regex()), kLongestIdnHostname}},
            {"ipv4", whole(ipv4_regex())},
            {"ipv6", whole(ipv6_regex())},
            {"ipvanyaddress", whole(ipv4_regex() + "|" + ipv6_regex())},
            {"uri", whole(uri_regex("", false))},
            {"url", whole(uri_regex("", false))},
            {"uri-reference", whole(uri_regex("", true))},
            {"iri", whole(uri_regex(kIriChars, false))},
            {"iri-reference", whole(uri_regex(kIriChars, true))},
            {"uri-template", whole(uri_template_regex())},
            {"json-pointer", whole(pointer)},
            {"relative-json-pointer", whole(R"([1-9]?\d(#|)" + pointer + ")")},
            {"regex", whole(regex_regex())},
            {"uuid", whole(uuid_regex("[0-9a-fA-F]", "[0-9a-fA-F]"))},
            {"uuid4", whole(uuid_regex("4", "[89abAB]"))}};
}

}  // namespace

const Format* find_format(std::string_view name) {
    static const std::map<std::string_view, Format> formats = list_formats();
    const auto found = formats.find(name);
    return found == formats.end() ? nullptr : &found->second;
}

}  // namespace halfbyte::grammar
