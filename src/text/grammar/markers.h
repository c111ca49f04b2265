#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/network.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::grammar {

/// The markers of one grammar, such as <think>. One that is a single token is read as a symbol of
/// its own, so it can stand nowhere but in its place, in free text and in a call's strings.
class Markers {
public:
    /// `markers` are the texts that may be single tokens.
    Markers(const Tokenizer& tokenizer, const std::vector<std::string_view>& markers) {
        for (const std::string_view marker : markers) {
            const std::optional<TokenId> token = tokenizer.find(marker);
            if (token && tokenizer.bytes_of(*token) == marker) {
                tokens_.emplace(marker, *token);
            }
        }
    }

    /// Links two nodes by a text: by the tokens of the markers in it, and otherwise by its bytes.
    int write(Network& network, int from, std::string_view text, int to = Network::kNew) {
        for (const auto& [marker, token] : tokens_) {
            const std::size_t place = text.find(marker);
            if (place == std::string_view::npos) {
                continue;
            }
            const Symbol symbol = symbols_[token] = network.marker_symbol(marker);
            const std::string_view rest = text.substr(place + marker.size());
            from = place == 0 ? from : write(network, from, text.substr(0, place));
            return rest.empty() ? network.read(from, symbol, symbol, to)
                                : write(network, network.read(from, symbol, symbol), rest, to);
        }
        return network.text(from, text, to);
    }

    /// Links free text to a new decisive node by the marker, however it is spelled.
    int watch(Network& network, int from, std::string_view marker) {
        const int seen = network.text(from, marker, write(network, from, marker));
        network.node(seen).decisive = true;
        return seen;
    }

    const std::map<TokenId, Symbol>& symbols() const { return symbols_; }

private:
    std::map<std::string_view, TokenId> tokens_;
    std::map<TokenId, Symbol> symbols_;
};

}  // namespace halfbyte::grammar
