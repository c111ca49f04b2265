#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/meter.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/load.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

// Leaves room for normalization to triple a text within the 32-bit positions of a merge.
constexpr std::size_t kLongestText = std::size_t{1} << 29;

/// One call of `encode`.
struct Encoding {
    std::string_view mark;
    std::size_t at_most;
    Meter meter;
    Bpe::Scratch scratch;
    std::vector<TokenId> ids;

    void check_count() const {
        if (ids.size() > at_most) {
            throw TooManyTokens();
        }
    }
};

struct TokenEntry {
    std::string bytes;
    bool special = false;
};

/// An added token takes its id from the vocabulary, or else the next free one. Like tokenizers,
/// this ignores the id that the file states.
std::vector<AddedToken> number_added_tokens(const std::vector<AddedToken>& listed,
                                            Vocabulary& vocabulary) {
    std::vector<AddedToken> tokens;
    std::unordered_map<TokenId, std::size_t> places;
    auto next_id = static_cast<TokenId>(vocabulary.size());
    for (AddedToken token : listed) {
        if (token.content.empty()) {
            continue;
        }
        token.id = vocabulary.try_emplace(token.content, next_id).first->second;
        next_id = std::max(next_id, token.id + 1);

        const auto [place, is_new] = places.try_emplace(token.id, tokens.size());
        if (is_new) {
            tokens.push_back(std::move(token));
        } else {
            token.special = token.special || tokens[place->second].special;
            tokens[place->second] = std::move(token);
        }
    }
    return tokens;
}

}  // namespace

struct Tokenizer::Parts {
    explicit Parts(TokenizerSpec spec);

    void add_token(AddedToken token);
    TokenEntry& entry(TokenId id);
    void encode_between_raw_tokens(std::string_view text, Encoding& encoding) const;
    void encode_plain(std::string_view text, Encoding& encoding) const;
    std::vector<std::size_t> places_to_mark(std::string_view text, const TokenFilter& chosen,
                                            Meter& meter) const;

    Bpe bpe;
    PreTokenizer pre_tokenizer;
    bool nfc;
    AddedTokenFinder raw_tokens;
    AddedTokenFinder normalized_tokens;
    std::vector<TokenId> prefix;
    std::vector<TokenId> suffix;

    Vocabulary ids_by_name;
    std::vector<TokenEntry> entries;
    std::size_t longest_token = 1;  // in bytes
    std::string eos_token;
};

Tokenizer::Parts::Parts(TokenizerSpec spec)
    : bpe(spec.bpe),
      pre_tokenizer(spec.pre_tokenizer),
      nfc(spec.nfc),
      raw_tokens(spec.split_special_tokens),
      normalized_tokens(spec.split_special_tokens),
      prefix(std::move(spec.prefix)),
      suffix(std::move(spec.suffix)),
      ids_by_name(std::move(spec.bpe.vocabulary)),
      eos_token(std::move(spec.eos_token)) {
    for (const auto& [spelling, id] : ids_by_name) {
        entry(id).bytes = bytes_from_spelling(spelling).value_or(spelling);
    }
    for (AddedToken& token : number_added_tokens(spec.added_tokens, ids_by_name)) {
        add_token(std::move(token));
    }
    for (const TokenEntry& each : entries) {
        longest_token = std::max(longest_token, each.bytes.size());
    }
    if (const std::optional<TokenId> id = find_token(ids_by_name, spec.opening_token)) {
        prefix = {*id};
    }
}

void Tokenizer::Parts::add_token(AddedToken token) {
    if (token.normalized && nfc) {
        Meter unlimited;
        token.content = to_nfc(token.content, unlimited);
    }
    // The byte-level decoder does not tell added tokens from the rest.
    entry(token.id) = {bytes_from_spelling(token.content).value_or(token.content), token.special};
    AddedTokenFinder& finder = token.normalized ? normalized_tokens : raw_tokens;
    finder.add(std::move(token));
}

TokenEntry& Tokenizer::Parts::entry(TokenId id) {
    entries.resize(std::max<std::size_t>(entries.size(), id + 1));
    return entries[id];
}

void Tokenizer::Parts::encode_between_raw_tokens(std::string_view text, Encoding& encoding) const {
    const std::string_view mark = encoding.mark;
    Meter& meter = encoding.meter;

    const std::string normalized = nfc ? to_nfc(text, meter) : std::string();
    normalized_tokens.split(nfc ? normalized : text, mark, encoding.ids, meter,
                            [&](std::string_view plain) {
                                if (mark.empty() || plain.find(mark) == std::string_view::npos) {
                                    encode_plain(plain, encoding);
                                    return;
                                }
                                meter.spend(plain.size());
                                const std::string joined = without_marks(plain, mark);
                                if (nfc) {
                                    encode_plain(to_nfc(joined, meter), encoding);
                                } else {
                                    encode_plain(joined, encoding);
                                }
                            });
}

void Tokenizer::Parts::encode_plain(std::string_view text, Encoding& encoding) const {
    pre_tokenizer.split(text, encoding.meter, [&](std::string_view word) {
        bpe.encode(word, encoding.scratch, encoding.ids, encoding.meter);
        encoding.check_count();
    });
}

/// The offsets just after the first character of each token.
std::vector<std::size_t> Tokenizer::Parts::places_to_mark(std::string_view text,
                                                          const TokenFilter& chosen,
                                                          Meter& meter) const {
    std::vector<std::size_t> places;
    for (const AddedTokenFinder* finder : {&raw_tokens, &normalized_tokens}) {
        for (const std::size_t start : finder->starts(text, chosen, meter)) {
            places.push_back(start + first_char(text.substr(start)).size);
        }
    }
    std::ranges::sort(places);
    return places;
}

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
    TokenizerSpec spec = load_tokenizer_spec(folder);
    const std::string file = spec.file;
    try {
        parts_ = std::make_shared<const Parts>(std::move(spec));
    } catch (const Error& error) {
        fail("{}: {}", file, error.what());
    }
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens,
                                       std::string_view mark) const {
    return encode(text, add_special_tokens, mark, {}, std::numeric_limits<std::size_t>::max());
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens,
                                       std::string_view mark, const Requester& requester,
                                       std::size_t at_most) const {
    if (text.size() > kLongestText) {
        fail("the text has {} bytes; at most {} can be tokenized", text.size(), kLongestText);
    }
    if (text.size() / (parts_->longest_token + mark.size()) > at_most) {
        throw TooManyTokens();
    }
    if (const auto offset = find_invalid_utf8(text)) {
        fail("the text is not valid UTF-8 at byte {}", *offset);
    }
    Encoding encoding{mark, at_most, Meter(requester, "tokenizing the text")};
    std::vector<TokenId>& ids = encoding.ids;

    // Room for a token a byte: a list that grew would need more than that at its last move.
    const std::size_t room = text.size() + parts_->prefix.size() + parts_->suffix.size() + 1;
    encoding.meter.spend(room * sizeof(TokenId));
    ids.reserve(room);

    if (add_special_tokens) {
        ids = parts_->prefix;
    }
    parts_->raw_tokens.split(text, mark, ids, encoding.meter, [&](std::string_view between) {
        parts_->encode_between_raw_tokens(between, encoding);
    });
    if (add_special_tokens) {
        ids.insert(ids.end(), parts_->suffix.begin(), parts_->suffix.end());
    }
    encoding.check_count();

    if (ids.size() < room / 2) {
        encoding.meter.spend(ids.size() * sizeof(TokenId));
        ids.shrink_to_fit();
    }
    return std::move(ids);
}

void Tokenizer::mark_as_text(std::string& text, std::string_view mark, const TokenFilter& chosen,
                             Meter& meter) const {
    if (find_invalid_utf8(text)) {
        text = to_valid_utf8(text);
    }
    std::vector<std::size_t> places = parts_->places_to_mark(text, chosen, meter);
    // Normalization can make a token of what was none.
    if (std::string normalized = parts_->nfc ? to_nfc(text, meter) : "";
        parts_->nfc && normalized != text) {
        std::vector<std::size_t> later = parts_->places_to_mark(normalized, chosen, meter);
        if (!places.empty() || !later.empty()) {
            text = std::move(normalized);
            places = std::move(later);
        }
    }
    if (places.empty()) {
        return;
    }

    meter.spend(places.size() * mark.size());
    std::string marked;
    marked.reserve(text.size() + places.size() * mark.size());
    std::size_t done = 0;
    for (const std::size_t place : places) {
        marked.append(text, done, place - done).append(mark);
        done = place;
    }
    text = std::move(marked.append(text, done));
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
    std::string bytes;
    for (const TokenId id : ids) {
        if (!(skip_special_tokens && is_special(id))) {
            bytes += bytes_of(id);
        }
    }
    return to_valid_utf8(bytes);
}

std::string_view Tokenizer::bytes_of(TokenId id) const {
    return id >= 0 && id < vocab_size() ? parts_->entries[id].bytes : std::string_view();
}

bool Tokenizer::is_special(TokenId id) const {
    return id >= 0 && id < vocab_size() && parts_->entries[id].special;
}

std::optional<TokenId> Tokenizer::find(std::string_view token) const {
    return find_token(parts_->ids_by_name, token);
}

int Tokenizer::vocab_size() const {
    return static_cast<int>(parts_->entries.size());
}

std::optional<TokenId> Tokenizer::eos_token() const {
    return parts_->eos_token.empty() ? std::nullopt : find(parts_->eos_token);
}

std::string without_marks(std::string_view text, std::string_view mark) {
    std::string kept;
    kept.reserve(text.size());
    for (std::size_t place = text.find(mark); place != std::string_view::npos;
         place = text.find(mark)) {
        kept += text.substr(0, place);
        text.remove_prefix(place + mark.size());
    }
    kept += text;
    return kept;
}

}  // namespace halfbyte
