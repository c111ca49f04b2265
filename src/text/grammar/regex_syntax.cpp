#include "text/grammar/regex.h"

#include <charconv>
#include <optional>

#include "text/utf8.h"

namespace halfbyte::grammar {
namespace {

constexpr int kDeepestGroup = 64;
constexpr int kMostRepeats = 100'000;
constexpr std::size_t kMostRanges = 1'000'000;  // a short name may stand for hundreds

// With its place in a list that grows, and its own blocks.
constexpr std::size_t kRegexNodeBytes = 3 * sizeof(RegexNode) + kAroundBlock;

const CharSet kDigitChars = {{'0', '9'}};
const CharSet kWordChars = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
const CharSet kLineEnds = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
const CharSet kSpaceChars = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                             {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                             {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};

// Engines disagree on whether these are spaces, so neither \s nor \S produces them.
const CharSet kDisputedSpaces = {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}};

/// With the other case of its ASCII letters.
CharSet in_both_cases(const CharSet& chars) {
    std::vector<CharRange> ranges = chars.ranges();
    for (char32_t small = 'a', capital = 'A'; small <= 'z'; ++small, ++capital) {
        if (chars.contains(small) || chars.contains(capital)) {
            ranges.insert(ranges.end(), {{small, small}, {capital, capital}});
        }
    }
    return CharSet(std::move(ranges));
}

class RegexParser {
public:
    RegexParser(std::string_view source, CompileMeter& meter, Held& held,
                const RegexOptions& options)
        : source_(source), rest_(source), meter_(meter), held_(held), options_(options) {}

    RegexNode whole() {
        RegexNode node = choice(0);
        if (!rest_.empty()) {
            malformed("a ')' closes nothing");
        }
        return node;
    }

private:
    using Kind = RegexNode::Kind;

    RegexNode choice(int depth) {
        if (depth > kDeepestGroup) {
            fail("its groups are nested more than {} deep", kDeepestGroup);
        }
        RegexNode node{.kind = Kind::choice};
        do {
            meter_.time.spend(8);
            held_.add(kRegexNodeBytes);
            node.parts.push_back(sequence(depth));
        } while (take("|"));
        return node.parts.size() == 1 ? std::move(node.parts[0]) : std::move(node);
    }

    RegexNode sequence(int depth) {
        RegexNode node;
        while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
            meter_.time.check();
            RegexNode part = atom(depth);
            held_.add(kRegexNodeBytes + 2 * part.chars.ranges().size() * sizeof(CharRange));
            ranges_ += part.chars.ranges().size();
            if (ranges_ > kMostRanges) {
                fail("it has more than {} ranges of characters", kMostRanges);
            }
            if (std::optional<RegexNode> repeat = quantifier()) {
                if (rest_.starts_with('+')) {
                    unsupported("a possessive quantifier");
                }
                if (options_.in_lark && rest_.starts_with('?')) {
                    unsupported("a lazy quantifier");
                }
                take("?");  // Laziness does not change what matches.
                held_.add(kRegexNodeBytes);
                repeat->parts.push_back(std::move(part));
                part = std::move(*repeat);
            }
            node.parts.push_back(std::move(part));
        }
        return node;
    }

    std::optional<RegexNode> quantifier() {
        const auto repeat = [](int least, int most) {
            return RegexNode{.kind = Kind::repeat, .least = least, .most = most};
        };
        if (take("*")) {
            return repeat(0, RegexNode::kEndless);
        }
        if (take("+")) {
            return repeat(1, RegexNode::kEndless);
        }
        if (take("?")) {
            return repeat(0, 1);
        }

        const std::string_view before = rest_;
        if (take("{")) {
            const std::optional<int> least = count();
            const std::optional<int> most = take(",") ? count() : least;
            if ((least || most) && take("}")) {
                if (most && least > most) {
                    malformed("a count runs backwards");
                }
                return repeat(least.value_or(0), most.value_or(RegexNode::kEndless));
            }
        }
        rest_ = before;  // Any other brace stands for itself.
        return std::nullopt;
    }

    std::optional<int> count() {
        std::optional<int> value;
        while (!rest_.empty() && kDigitChars.contains(rest_[0])) {
            value = value.value_or(0) * 10 + static_cast<int>(next() - '0');
            if (*value > kMostRepeats) {
                fail("it repeats something more than {} times", kMostRepeats);
            }
        }
        return value;
    }

    RegexNode atom(int depth) {
        if (quantifier()) {
            malformed("a quantifier has nothing to repeat");
        }
        if (take("(")) {
            return group(depth + 1);
        }
        if (take("^") || take("\\A")) {
            return {.kind = Kind::text_start};
        }
        if (take("$") || take("\\Z") || take("\\z")) {
            return {.kind = Kind::text_end};
        }
        if (rest_.starts_with("\\b") || rest_.starts_with("\\B")) {
            unsupported("a word boundary");
        }
        if (take("[")) {
            return {Kind::chars, bracket()};
        }
        if (take(".")) {
            const CharSet ends = options_.in_lark ? CharSet::of('\n') : kLineEnds;
            return {Kind::chars, options_.dot_takes_all ? CharSet::all() : ~ends};
        }
        std::optional<CharSet> named = named_class(false);
        return {Kind::chars, named ? std::move(*named) : cased(CharSet::of(character()))};
    }

    CharSet cased(const CharSet& chars) const {
        return options_.ignores_case ? in_both_cases(chars) : chars;
    }

    RegexNode group(int depth) {
        RegexNode node;
        if (take("?=")) {
            node.kind = Kind::ahead;
        } else if (take("?!")) {
            node.kind = Kind::not_ahead;
        } else if (take("?<=") || take("?<!")) {
            unsupported("a lookbehind");
        } else if (take("?<") || take("?P<")) {
            up_to('>');
        } else if (!take("?:") && take("?")) {
            unsupported("a flag or special group");
        }
        node.parts.push_back(choice(depth));
        if (!take(")")) {
            malformed("a ')' is missing");
        }
        return node;
    }

    CharSet bracket() {
        const bool negated = take("^");
        std::vector<CharRange> ranges;
        // A leading ']' stands for itself, as in Python, unless no other follows.
        if (rest_.starts_with(']') && rest_.find(']', 1) < rest_.find('[')) {
            ranges.push_back({next(), ']'});
        }
        while (!take("]")) {
            meter_.time.check();
            if (rest_.starts_with("[:") && rest_.find(":]") + 1 == rest_.find(']')) {
                unsupported("a POSIX class");
            }
            if (const std::optional<CharSet> named = named_class(negated)) {
                ranges = (CharSet(std::move(ranges)) | *named).ranges();
                continue;
            }
            const char32_t first = character();
            const char32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
            if (last < first) {
                malformed("a range runs backwards");
            }
            held_.add(4 * sizeof(CharRange));
            ranges.push_back({first, last});
        }
        const CharSet listed = cased(CharSet(std::move(ranges)));
        return negated ? ~listed : listed;
    }

    /// `negated` says that the caller wants the characters that are not in it.
    std::optional<CharSet> named_class(bool negated) {
        if (rest_.size() < 2 || rest_[0] != '\\' ||
            std::string_view("dDwWsSpP").find(rest_[1]) == std::string_view::npos) {
            return std::nullopt;
        }
        next();
        const char32_t letter = next();
        const bool capital = letter < 'a';
        CharSet chars = letter == 'd' || letter == 'D' ? kDigitChars : kWordChars;
        if (letter == 's' || letter == 'S') {
            chars = negated == capital ? kSpaceChars : kSpaceChars | kDisputedSpaces;
        } else if (letter == 'p' || letter == 'P') {
            chars = property();
        }
        return capital ? ~chars : chars;
    }

    CharSet property() {
        std::string name;
        if (take("{")) {
            name = up_to('}');
        } else {
            append_utf8(name, next());
        }
        CharSet chars = CharSet::category(name);
        if (chars.ranges().empty()) {
            unsupported(fmt::format("the Unicode property '{}'", name));
        }
        return chars;
    }

    char32_t character() {
        if (!take("\\")) {
            return next();
        }
        const char32_t letter = next();
        if (const auto at = std::u32string_view(U"bfnrtv").find(letter);
            at != std::u32string_view::npos) {
            return std::u32string_view(U"\b\f\n\r\t\v")[at];
        }
        if (letter == '0') {
            if (!rest_.empty() && kDigitChars.contains(rest_[0])) {
                unsupported("an octal escape");
            }
            return 0;
        }
        if (letter == 'u') {
            return unicode_escape();
        }
        if (letter == 'x' || letter == 'U') {
            return hex(letter == 'x' ? 2 : 8);
        }
        if (letter == 'k' || kDigitChars.contains(letter)) {
            unsupported("a back-reference");
        }
        if (letter != '_' && kWordChars.contains(letter)) {
            unsupported(fmt::format("the escape \\{}", static_cast<char>(letter)));
        }
        return letter;
    }

    char32_t unicode_escape() {
        const char32_t high = hex(4);
        if (high < 0xD800 || high > 0xDFFF) {
            return high;
        }
        const char32_t low = high < 0xDC00 && take("\\u") ? hex(4) : 0;
        if (low < 0xDC00 || low > 0xDFFF) {
            unsupported("half of a surrogate pair");
        }
        return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
    }

    /// So many digits, or any number of them in braces.
    char32_t hex(std::size_t count) {
        const bool braced = take("{");
        const std::string_view digits = braced ? up_to('}') : rest_.substr(0, count);
        unsigned code = 0;
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
        if (error != std::errc() || end != digits.end() || code > kLastChar ||
            (!braced && digits.size() < count)) {
            malformed("a character's code is not valid");
        }
        rest_.remove_prefix(braced ? 0 : count);
        return code;
    }

    std::string_view up_to(char end) {
        const std::string_view text = rest_.substr(0, rest_.find(end));
        rest_.remove_prefix(text.size());
        next();
        return text;
    }

    char32_t next() {
        if (rest_.empty()) {
            malformed("it ends too early");
        }
        const Utf8Char head = first_char(rest_);
        rest_.remove_prefix(head.size);
        return head.code;
    }

    bool take(std::string_view text) {
        const bool found = rest_.starts_with(text);
        rest_.remove_prefix(found ? text.size() : 0);
        return found;
    }

    [[noreturn]] void malformed(std::string_view fault) const {
        fail("{} at offset {}", fault, source_.size() - rest_.size());
    }

    [[noreturn]] void unsupported(std::string_view what) const {
        fail("{} at offset {} is not supported", what, source_.size() - rest_.size());
    }

    std::string_view source_;
    std::string_view rest_;
    CompileMeter& meter_;
    Held& held_;
    RegexOptions options_;
    std::size_t ranges_ = 0;
};

}  // namespace

RegexNode parse_regex(std::string_view source, CompileMeter& meter, Held& held,
                      const RegexOptions& options) {
    return RegexParser(source, meter, held, options).whole();
}

}  // namespace halfbyte::grammar
