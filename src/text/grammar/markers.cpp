#include "text/grammar/markers.h"

namespace halfbyte::grammar {

int Markers::write(Network& network, int from, std::string_view marker, int to) {
    const std::optional<TokenId> token = tokenizer_.find(marker);
    if (!token || tokenizer_.bytes_of(*token) != marker) {
        return network.text(from, marker, to);
    }
    const Symbol symbol = symbols_[*token] = network.marker_symbol(marker);
    return network.read(from, symbol, symbol, to);
}

int Markers::watch(Network& network, int from, std::string_view marker) {
    const int seen = network.text(from, marker, write(network, from, marker));
    network.node(seen).decisive = true;
    return seen;
}

}  // namespace halfbyte::grammar
