#include "server/delta.h"

#include <iterator>
#include <utility>

namespace halfbyte {

void Delta::append(Delta next) {
    if (next.first) {
        *this = std::move(next);
        return;
    }
    text += next.text;
    tokens.insert(tokens.end(), std::make_move_iterator(next.tokens.begin()),
                  std::make_move_iterator(next.tokens.end()));
    generated += next.generated;
    drafts += next.drafts;
    finish = next.finish;
    stop_string = std::move(next.stop_string);
    error = std::move(next.error);
}

}  // namespace halfbyte
