#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "text/jinja/call.h"
#include "text/jinja/conversions.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"

namespace halfbyte::jinja {
namespace {

std::string render(const std::string& source, const Dict& variables = {}) {
    return Template(source, "test.jinja").render(variables);
}

testing::AssertionResult is_refused(const std::string& source,
                                    std::initializer_list<std::string_view> parts) {
    return fails_with([&] { render(source); }, parts) << "\nfor " << source.substr(0, 200);
}

/// A null `expected` means that Jinja raises.
void expect_output(const std::string& source, const Dict& variables, const Json& expected) {
    try {
        const std::string output = render(source, variables);
        EXPECT_EQ(output, expected.is_null() ? "(an error)" : expected.get<std::string>())
            << source;
    } catch (const Error& error) {
        EXPECT_TRUE(expected.is_null()) << source << "\n" << error.what();
    }
}

TEST(Jinja, AgreesWithJinja2) {
    const Json fixture = read_json_file("tests/fixtures/templates/language.json");
    const Value variables = from_json(fixture["variables"]);
    ASSERT_GT(fixture["cases"].size(), 200);

    for (const Json& test : fixture["cases"]) {
        const std::string source = test["template"];
        if (test.contains("output")) {
            expect_output(source, variables.entries(), test["output"]);
            continue;
        }
        for (std::size_t index = 0; index < fixture["values"].size(); ++index) {
            const std::string value = fixture["values"][index];
            expect_output(fmt::format("{{% set x = {} %}}{}", value, source), variables.entries(),
                          test["outputs"][index]);
        }
    }
}

// The expected values are Python's.
TEST(Jinja, SomeModifiersAndSymbolsHaveCase) {
    EXPECT_EQ(render("{{ 'ʰ'.islower() }} {{ '🄰'.isupper() }} {{ 'ʰa'.title() }}"), "True True ʰa");
}

TEST(Jinja, RefusesWhatItLacksByNameAndLine) {
    const std::pair<const char*, const char*> cases[] = {
        {"{% include 'a' %}", "the tag 'include'"},
        {"{% block a %}{% endblock %}", "the tag 'block'"},
        {"{{ 'a'|wordwrap }}", "the filter 'wordwrap'"},
        {"{% if true %}{{ 'a'|urlize }}{% endif %}", "the filter 'urlize'"},
        {"{{ ['a']|map('pprint')|list }}", "the filter 'pprint'"},
        {"{{ 'a'.swapcase() }}", "'swapcase'"},
        {"{{ lipsum() }}", "'lipsum'"},
        {"{{ self }}", "'self'"},
        {"{{ 1.5.real }}", "'real'"},
        {"{{ [1]|select }}", "printing a generator"},
        {"{{ {}.items }}", "printing a function"},
        {"{{ 2 ** 200 }}", "128 bits"},
        {"{{ '%c' % 65 }}", "'%c'"},
        {"{{ '{:{}}'.format(1, 2) }}", "nested braces"},
        {"{{ '%s'|safe % '<' }}", "marked safe"},
        {"{{ '\\ud83d' }}", "U+D83D"},
        {"{{ '\\N{DASH}' }}", "\\N"},
        {"{{ 'a' is sameas 'a' }}", "'sameas'"},
        {"{% for i in [1] %}{% set ns.a = loop %}{% endfor %}{{ ns.a.index }}", "'loop'"},
        {"{% with %}{% macro m() %}{% endmacro %}{% set ns.a = m %}{% endwith %}{{ ns.a() }}",
         "a macro"},
    };
    for (const auto& [source, name] : cases) {
        EXPECT_TRUE(is_refused(std::string("{% set ns = namespace() %}\n\n") + source + "\n\n.",
                               {"test.jinja: line 3: ", name, "not supported"}));
    }
}

TEST(Jinja, ErrorsGiveTheLineAndTheCause) {
    EXPECT_TRUE(is_refused("a\r\nb\r{{ user.name }}", {"line 3", "'user' is undefined"}));
    EXPECT_TRUE(is_refused("{# \n #}{{ 'a\n' +\n 1 }}", {"line 4", "'+'", "str and int"}));
    EXPECT_TRUE(is_refused("\n{{ raise_exception('No ' ~ 1) }}", {"line 2: No 1"}));
    EXPECT_TRUE(is_refused("{% macro m() %}\n{{ 1 / 0 }}{% endmacro %}\n{{ m() }}", {"line 2"}));
    EXPECT_TRUE(is_refused("{% if a %}\n{% endfor %}", {"line 2", "'endif', not 'endfor'"}));
    EXPECT_TRUE(is_refused("{% for a in b %}\n.", {"line 2", "'endfor'", "end of the template"}));
    EXPECT_TRUE(is_refused("\n{{ 'a }}\n\n", {"line 2", "string is not closed"}));
    EXPECT_TRUE(is_refused("\n\n{{ a|nope }}\n.", {"line 3", "no filter named 'nope'"}));
    EXPECT_TRUE(is_refused("{{ [].append(1) }}", {"'append' is not allowed"}));
    EXPECT_TRUE(is_refused("a\n\xE9t\xE9", {"line 2", "UTF-8"}));
}

TEST(Jinja, EveryPrefixOfATemplateRendersOrIsRefused) {
    const std::string source =
        "{#- é -#}{% raw %}{{{% endraw %}{% macro m(a, b={'c': [1.5e3, 0x1f]}) -%}{{ "
        "a[1:]|join(\"\\x2d\")"
        " }}{% endmacro %}{% for i, j in [('é\\n\\1', 2)] if j is not odd %}{{ m(i) }}{% endfor %}";
    EXPECT_EQ(render(source), "{{\n-\1");
    for (std::size_t length = 0; length < source.size(); ++length) {
        try {
            const std::string output = render(source.substr(0, length));
            EXPECT_TRUE(output.find_first_not_of('{') == std::string::npos) << output;
        } catch (const Error& error) {
            EXPECT_TRUE(mentions(error.what(), {"test.jinja: line 1: "}));
        }
    }
}

TEST(JinjaLimits, Steps) {
    // A search of a long text stands for many steps, which keeps the test short.
    EXPECT_TRUE(is_refused(
        "{% set s = 'a' * 100000 %}{% for i in range(100000) %}{{ 'a' in s }}{% endfor %}",
        {"10000000 steps"}));

    Budget budget;
    for (std::size_t step = 0; step < render_limits.steps; ++step) {
        budget.step();
    }
    EXPECT_TRUE(fails_with([&] { budget.step(); }, {"steps"}));
}

TEST(JinjaLimits, QuadraticWorkIsPaidFor) {
    const std::string texts = "{% set s = 'a' * 2000000 %}{% set t = 'a' * 1000000 ~ 'b' %}";
    for (const char* search : {"t in s", "s.find(t)", "s.count(t)", "s.split(t)", "s.partition(t)",
                               "s.replace(t, '')"}) {
        EXPECT_TRUE(is_refused(texts + "{{ " + search + " }}", {"steps"}));
    }
    EXPECT_TRUE(is_refused("{% set d = dict(range(20000)|batch(2)) %}{{ d.keys() <= d.keys() }}",
                           {"steps"}));
}

TEST(JinjaLimits, Size) {
    for (const char* source : {
             "{% set s = 'a' * 100000 %}{% for i in range(1000) %}{{ s }}{% endfor %}",
             "{% set s = 'ab' * 10 ** 30 %}",
             "{% set s = [1] * 10 ** 10 %}",
             "{% set s = 'a'.center(10 ** 12) %}",
             "{% set s = '%99999999999d' % 1 %}",
             "{% set s = ('a' * 1000).replace('a', 'b' * 100000) %}",
             "{% set s = range(1000)|join('b' * 100000) %}",
             "{% set s = range(1000)|list|tojson(indent=100000) %}",
             "{%set n=namespace(s='a')%}{%for i in range(99)%}{%set n.s=n.s~n.s%}{%endfor%}",
             "{%set n=namespace(s=1)%}{%for i in range(99)%}{%set n.s=[n.s,n.s]%}{%endfor%}",
         }) {
        EXPECT_TRUE(is_refused(source, {"64 MiB"}));
    }
}

TEST(JinjaLimits, NestingAndRecursion) {
    const auto grown = [](const char* step) {
        return fmt::format(
            "{{% set ns = namespace(a=[1]) %}}{{% for i in range(9999) %}}{{% set ns.a = {} %}}"
            "{{% endfor %}}",
            step);
    };
    for (const std::string& source : {
             "{{ " + repeat("(", 9999),
             "{{ " + repeat("[", 9999),
             "{{ " + repeat("-", 9999),
             "{{ " + repeat("not ", 9999),
             "{{ a" + repeat(".b", 9999),
             "{{ a" + repeat("|trim", 9999),
             "{% set " + repeat("(", 9999),
             repeat("{% if a %}", 9999),
             std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
             std::string("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
             std::string("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
             grown("[ns.a]"),
             grown("ns.a|select"),
         }) {
        EXPECT_TRUE(is_refused(source, {"limit of", "levels"}));
    }
    EXPECT_EQ(render("{{ 0" + repeat(" + 1", 5000) + " }}"), "5000");
    EXPECT_EQ(
        render("{% macro m(n) %}{% if n %}{{ m(n - 1) }}.{% endif %}{% endmacro %}{{ m(200) }}"),
        repeat(".", 200));
}

// Copying counts as steps, so any of these would be refused if it were quadratic.
TEST(JinjaLimits, GrowingAndSlicingAreLinear) {
    EXPECT_EQ(render("{% set ns = namespace(text='', list=[], rest=range(20000)|list) %}"
                     "{% for i in range(20000) %}"
                     "{% set ns.text = ns.text + 'é' * 50 ~ '.' %}"
                     "{% set ns.list = ns.list + [{'n': ns.text|length}] %}"
                     "{% set ns.rest = ns.rest[1:] if ns.text[-1] == '.' else none %}"
                     "{% endfor %}{{ ns.list[-1] }}{{ ns.list|length }}{{ ns.rest }}"),
              "{'n': 1020000}20000[]");
}

TEST(Jinja, ListsTheItemOfAKeyThatIsNotEqualToItself) {
    EXPECT_EQ(render("{{ {'nan'|float: 1, 2: 3}|items|list }}"), "[(nan, 1), (2, 3)]");
}

TEST(Jinja, FreesValuesCaughtInCycles) {
    const std::string cycles =
        "{% set ns = namespace(held=held) %}{% set ns.me = ns %}"
        "{% macro m() %}{{ m }}{{ held }}{% endmacro %}{% set ns.m = m %}"
        "{% set list = [held] + [held] %}{% set list = list + [list] %}"
        "{% set ns.g = [ns, ns]|map(attribute='g')|unique %}{% set first = ns.g|first %}"
        "{% for i in [held] %}{{ loop.changed(loop, held) }}{{ 1 // divisor }}{% endfor %}";
    for (const int divisor : {1, 0}) {
        const auto held = std::make_shared<Function>();
        {
            Dict variables;
            variables.set(Value::string("held"), Value::object(Kind::function, held));
            variables.set(Value::string("divisor"), Value::integer(divisor));
            expect_output(cycles, variables, divisor == 0 ? Json() : Json("True1"));
        }
        EXPECT_EQ(held.use_count(), 1);
    }
    // Freeing this chain link by link would overflow the stack.
    EXPECT_EQ(render("{% set ns = namespace() %}{% for i in range(100000) %}"
                     "{% set ns.last = namespace(next=ns.last) %}{% endfor %}"),
              "");
}

}  // namespace
}  // namespace halfbyte::jinja
