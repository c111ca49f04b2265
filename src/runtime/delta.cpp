#include "runtime/delta.h"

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
    for (const OutputPart& part : next.parts) {
        append_part(parts, part);
    }
    generated += next.generated;
    reasoning_tokens += next.reasoning_tokens;
    drafts += next.drafts;
    finish = next.finish;
    called = next.called;
    stop_string = std::move(next.stop_string);
    error = std::move(next.error);
    refusal = next.refusal;
}

}  // namespace halfbyte
