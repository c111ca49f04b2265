#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/regex.h"
#include "text/utf8.h"

namespace halfbyte::grammar {
namespace {

constexpr int kDeepestExpansion = 64;
constexpr std::size_t kLargestExpansion = 400'000;  // in nodes and ranges of characters

/// What `%import common.NAME` brings.
const std::map<std::string_view, std::string_view> kCommonTerminals = {
    {"DIGIT", R"(/\d/)"},
    {"HEXDIGIT", "/[0-9a-fA-F]/"},
    {"INT", R"(/\d+/)"},
    {"SIGNED_INT", R"(/[+-]?\d+/)"},
    {"DECIMAL", R"(/\d+\.\d*|\.\d+/)"},
    {"FLOAT", R"(/\d+[eE][+-]?\d+|(\d+\.\d*|\.\d+)([eE][+-]?\d+)?/)"},
    {"SIGNED_FLOAT", R"(/[+-]?(\d+[eE][+-]?\d+|(\d+\.\d*|\.\d+)([eE][+-]?\d+)?)/)"},
    {"NUMBER", R"(/(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/)"},
    {"SIGNED_NUMBER", R"(/[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/)"},
    {"ESCAPED_STRING", R"(/"([^"\\\n]|\\.)*"/)"},
    {"LCASE_LETTER", "/[a-z]/"},
    {"UCASE_LETTER", "/[A-Z]/"},
    {"LETTER", "/[a-zA-Z]/"},
    {"WORD", "/[a-zA-Z]+/"},
    {"CNAME", R"(/[a-zA-Z_]\w*/)"},
    {"WS_INLINE", R"(/[ \t]+/)"},
    {"WS", R"(/[ \t\f\r\n]+/)"},
    {"CR", R"(/\r/)"},
    {"LF", R"(/\n/)"},
    {"NEWLINE", R"(/(\r?\n)+/)"}};

/// The tokens of a piece of a grammar. A line's end is one, unless the next line begins with '|'.
class LarkTokens {
public:
    explicit LarkTokens(std::string_view text) : rest_(text) { next(); }

    /// Empty at the end.
    std::string_view peek() const { return token_; }
    bool at_line_end() const { return token_.empty() || token_ == "\n"; }
    bool at_name() const { return !token_.empty() && is_word(token_[0]); }

    bool take(std::string_view token) { return token_ == token && !next().empty(); }

    std::string_view next() {
        const std::string_view taken = token_;
        skip(" \t\r");
        const std::string_view here = rest_;
        skip(" \t\r\n");
        const bool ends_line = rest_.size() < here.size() && !rest_.starts_with('|');
        token_ = ends_line ? here.substr(0, 1) : rest_.substr(0, token_length());
        rest_.remove_prefix(ends_line ? 0 : token_.size());
        return taken;
    }

private:
    static bool is_word(char byte) {
        return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
    }

    /// With the comments among them.
    void skip(std::string_view blanks) {
        for (;;) {
            rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks), rest_.size()));
            if (!rest_.starts_with("//") && !rest_.starts_with('#')) {
                return;
            }
            rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
        }
    }

    std::size_t token_length() const {
        if (rest_.empty() || rest_.starts_with("->") || rest_.starts_with("..")) {
            return 2;
        }
        std::size_t end = 1;
        if (rest_[0] == '"' || rest_[0] == '/') {
            for (; end < rest_.size() && rest_[end] != rest_[0]; ++end) {
                end += rest_[end] == '\\' ? 1 : 0;
            }
            if (end >= rest_.size()) {
                fail("a string or a regex does not end");
            }
            const std::string_view flags = rest_[0] == '"' ? "i" : "imslux";
            return std::min(rest_.find_first_not_of(flags, end + 1), rest_.size());
        }
        while ((is_word(rest_[0]) || rest_[0] == '%') && end < rest_.size() &&
               is_word(rest_[end])) {
            ++end;
        }
        return end;
    }

    std::string_view rest_;
    std::string_view token_;
};

/// Puts each rule and terminal in the place of its name, which leaves one regex.
class LarkReader {
public:
    LarkReader(std::string_view grammar, CompileMeter& meter)
        : grammar_(grammar), meter_(meter), held_(meter.memory) {}

    RegexNode whole() {
        for (LarkTokens tokens(grammar_); !tokens.peek().empty(); tokens.next()) {
            meter_.time.check();
            if (!tokens.at_line_end()) {
                read_statement(tokens);
            }
        }
        RegexNode node;
        node.parts.push_back(ignored(0));
        node.parts.push_back(expand("start", false, 0));
        return node;
    }

private:
    using Kind = RegexNode::Kind;

    void read_statement(LarkTokens& tokens) {
        if (tokens.take("%import")) {
            read_import(tokens);
            return;
        }
        if (tokens.take("%ignore")) {
            held_.add(kAroundEntry);
            ignored_.push_back(tokens);
        } else {
            // These marks, and priorities, shape only the tree.
            tokens.take("!");
            tokens.take("?");
            const std::string_view name = name_in(tokens);
            if (tokens.take(".")) {
                tokens.take("-");
                number_in(tokens);
            }
            expect(tokens, ":");
            define(name, tokens);
        }
        while (!tokens.at_line_end()) {
            tokens.next();
        }
    }

    void read_import(LarkTokens& tokens) {
        expect(tokens, "common");
        const bool listed = tokens.take("(");
        if (!listed) {
            expect(tokens, ".");
        }
        do {
            const auto known = kCommonTerminals.find(tokens.peek());
            if (known == kCommonTerminals.end()) {
                unexpected(tokens);
            }
            tokens.next();
            define(tokens.take("->") ? name_in(tokens) : known->first, LarkTokens(known->second));
        } while (listed && tokens.take(","));
        if (listed) {
            expect(tokens, ")");
        }
        expect_line_end(tokens);
    }

    void define(std::string_view name, const LarkTokens& body) {
        held_.add(kAroundEntry);
        if (!definitions_.emplace(name, body).second) {
            fail("'{:.100}' is defined twice", name);
        }
    }

    RegexNode expand(std::string_view name, bool in_terminal, int depth) {
        const auto definition = definitions_.find(name);
        if (definition == definitions_.end()) {
            fail("'{:.100}' is not defined", name);
        }
        if (std::ranges::count(open_, name) > 0) {
            fail("'{:.100}' refers to itself, which is not supported; repeat with * or +", name);
        }
        const bool terminal =
            std::ranges::none_of(name, [](char letter) { return letter >= 'a' && letter <= 'z'; });
        open_.push_back(name);
        RegexNode node = line(definition->second, in_terminal || terminal, depth);
        open_.pop_back();
        return terminal ? as_terminal(std::move(node), in_terminal, depth) : std::move(node);
    }

    RegexNode line(LarkTokens tokens, bool in_terminal, int depth) {
        RegexNode node = choice(tokens, in_terminal, depth + 1);
        expect_line_end(tokens);
        return node;
    }

    /// What `%ignore` names may follow each terminal of a rule.
    RegexNode as_terminal(RegexNode terminal, bool in_terminal, int depth) {
        if (in_terminal || ignored_.empty()) {
            return terminal;
        }
        RegexNode node;
        node.parts.push_back(std::move(terminal));
        node.parts.push_back(ignored(depth));
        return node;
    }

    RegexNode ignored(int depth) {
        RegexNode any{.kind = Kind::choice};
        for (const LarkTokens& tokens : ignored_) {
            any.parts.push_back(line(tokens, true, depth));
        }
        return repeated(std::move(any), 0, RegexNode::kEndless);
    }

    RegexNode choice(LarkTokens& tokens, bool in_terminal, int depth) {
        if (depth > kDeepestExpansion) {
            fail("its rules and groups are nested more than {} deep", kDeepestExpansion);
        }
        RegexNode node{.kind = Kind::choice};
        do {
            grow(1);
            RegexNode& sequence = node.parts.emplace_back();
            while (!tokens.at_line_end() &&
                   std::string_view("|)]-").find(tokens.peek()[0]) == std::string_view::npos) {
                sequence.parts.push_back(quantified(atom(tokens, in_terminal, depth), tokens));
            }
            if (tokens.take("->")) {
                name_in(tokens);
            }
        } while (tokens.take("|"));
        return node;
    }

    RegexNode quantified(RegexNode node, LarkTokens& tokens) const {
        if (tokens.take("?")) {
            return repeated(std::move(node), 0, 1);
        }
        if (tokens.peek() == "*" || tokens.peek() == "+") {
            return repeated(std::move(node), tokens.next() == "+" ? 1 : 0, RegexNode::kEndless);
        }
        if (tokens.take("~")) {
            const int least = number_in(tokens);
            const int most = tokens.take("..") ? number_in(tokens) : least;
            if (most < least) {
                fail("the count {}..{} runs backwards", least, most);
            }
            return repeated(std::move(node), least, most);
        }
        return node;
    }

    static RegexNode repeated(RegexNode part, int least, int most) {
        RegexNode node{.kind = Kind::repeat, .least = least, .most = most};
        node.parts.push_back(std::move(part));
        return node;
    }

    RegexNode atom(LarkTokens& tokens, bool in_terminal, int depth) {
        grow(1);
        if (tokens.peek() == "(" || tokens.peek() == "[") {
            const bool optional = tokens.next() == "[";
            RegexNode group = choice(tokens, in_terminal, depth + 1);
            expect(tokens, optional ? "]" : ")");
            return repeated(std::move(group), optional ? 0 : 1, 1);
        }
        if (tokens.peek().starts_with('"') || tokens.peek().starts_with('/')) {
            RegexNode node = literal(tokens);
            if (tokens.take("..")) {
                const char32_t first = only_char(node);
                node = {Kind::chars, {{first, only_char(literal(tokens))}}};
            }
            return as_terminal(std::move(node), in_terminal, depth);
        }
        return expand(name_in(tokens), in_terminal, depth);
    }

    static char32_t only_char(const RegexNode& literal) {
        if (literal.parts.size() != 1 || literal.parts[0].chars.ranges().size() != 1) {
            fail("a range must be from one character to another");
        }
        return literal.parts[0].chars.ranges()[0].first;
    }

    /// A string or a regex.
    RegexNode literal(LarkTokens& tokens) {
        const std::string_view token = tokens.peek();
        if (!token.starts_with('"') && !token.starts_with('/')) {
            unexpected(tokens);
        }
        tokens.next();
        const std::size_t close = token.rfind(token[0]);
        const std::string_view body = token.substr(1, close - 1);
        const auto has_flag = [&](const char* flags) {
            return token.find_first_of(flags, close) != std::string_view::npos;
        };

        RegexNode node;
        Held parsing(meter_.memory);
        try {
            if (has_flag("mlx")) {
                fail("only the flags i, s and u are supported");
            }
            node = parse_regex(
                token[0] == '"' ? regex_for_string(body) : std::string(body), meter_, parsing,
                {.in_lark = true, .dot_takes_all = has_flag("s"), .ignores_case = has_flag("i")});
        } catch (const Error& error) {
            if (is_from_meter(error)) {
                throw;
            }
            fail("in {:.100}, {}", token, error.what());
        }
        grow(weight_of(node));
        return node;
    }

    /// A backslash that begins no escape stands for itself.
    static std::string regex_for_string(std::string_view body) {
        std::string regex;
        for (std::size_t i = 0; i < body.size(); ++i) {
            if (body[i] == '\\' &&
                std::string_view("\\\"nrtfxuU").find(body[i + 1]) != std::string_view::npos) {
                regex += body[i++];
            } else if (std::ispunct(static_cast<unsigned char>(body[i])) != 0) {
                regex += '\\';
            }
            regex += body[i];
        }
        return regex;
    }

    static std::size_t weight_of(const RegexNode& node) {
        if (node.kind == Kind::ahead || node.kind == Kind::not_ahead) {
            fail("a lookahead is not supported");
        }
        std::size_t weight = 1 + node.chars.ranges().size();
        for (const RegexNode& part : node.parts) {
            weight += weight_of(part);
        }
        return weight;
    }

    void grow(std::size_t weight) {
        meter_.time.check();
        held_.add(weight * 2 * sizeof(RegexNode));
        size_ += weight;
        if (size_ > kLargestExpansion) {
            fail("it has more than {} parts once its rules are written out", kLargestExpansion);
        }
    }

    std::string_view name_in(LarkTokens& tokens) const {
        if (!tokens.at_name()) {
            unexpected(tokens);
        }
        return tokens.next();
    }

    int number_in(LarkTokens& tokens) const {
        const std::string_view digits = tokens.peek();
        int number = 0;
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
        if (error != std::errc() || end != digits.end()) {
            unexpected(tokens);
        }
        tokens.next();
        return number;
    }

    void expect(LarkTokens& tokens, std::string_view token) const {
        if (!tokens.take(token)) {
            unexpected(tokens);
        }
    }

    void expect_line_end(const LarkTokens& tokens) const {
        if (!tokens.at_line_end()) {
            unexpected(tokens);
        }
    }

    [[noreturn]] void unexpected(const LarkTokens& tokens) const {
        const auto line = std::count(grammar_.begin(), tokens.peek().begin(), '\n') + 1;
        if (tokens.at_line_end()) {
            fail("line {} ends too early", line);
        }
        fail("'{:.100}' in line {} is not supported", to_valid_utf8(tokens.peek()), line);
    }

    std::string_view grammar_;
    CompileMeter& meter_;
    Held held_;  // for the tree
    std::map<std::string_view, LarkTokens> definitions_;
    std::vector<LarkTokens> ignored_;
    std::vector<std::string_view> open_;  // the names that are being expanded
    std::size_t size_ = 0;
};

}  // namespace

Language lark_language(std::string_view grammar, CompileMeter& meter) {
    LarkReader reader(grammar, meter);
    return matched_by_tree(reader.whole(), meter);
}

}  // namespace halfbyte::grammar
