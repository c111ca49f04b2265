#pragma once

#include <map>
#include <string_view>

#include "text/grammar/network.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::grammar {

/// The markers of one grammar, such as <think>. One that is a single token is read as a symbol of
/// its own, so it can stand nowhere but in its place, in free text and in a call's strings.
class Markers {
public:
    explicit Markers(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

    /// Links two nodes by the marker's token, or by its bytes if it has none.
    int write(Network& network, int from, std::string_view marker, int to = Network::kNew) {
        const std::optional<TokenId> token = tokenizer_.find(marker);
        if (!token || tokenizer_.bytes_of(*token) != marker) {
            return network.text(from, marker, to);
        }
        const Symbol symbol = symbols_[*token] = network.marker_symbol(marker);
        return network.read(from, symbol, symbol, to);
    }

    /// Links free text to a new decisive node by the marker, however it is spelled.
    int watch(Network& network, int from, std::string_view marker) {
        const int seen = network.text(from, marker, write(network, from, marker));
        network.node(seen).decisive = true;
        return seen;
    }

    const std::map<TokenId, Symbol>& symbols() const { return symbols_; }

private:
    const Tokenizer& tokenizer_;
    std::map<TokenId, Symbol> symbols_;
};

}  // namespace halfbyte::grammar
