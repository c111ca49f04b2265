#include "server/block_format.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/json_text.h"

namespace halfbyte {

LazyText BlockFormat::events(const Delta& delta) {
    LazyText opening = delta.first ? opening_events(delta) : "";
    std::string events;
    OutputParts& blocks = streamed_.parts;
    for (const OutputPart& part : delta.parts) {
        if (!open_ || !part.continues(blocks.back())) {
            events += close_open_block();
            events += open_block(blocks.size(), part);
            open_ = true;
            streamed_bytes_ += 2 * (sizeof part + part.name.size());
        }
        append_part(blocks, part);
        streamed_bytes_ += 2 * part.text.size();
        if (!part.text.empty()) {
            events += grow_block(blocks.size() - 1, part);
        }
        if (part.whole) {
            events += close_open_block();
        }
    }

    streamed_.finish = delta.finish;
    streamed_.called = delta.called;
    streamed_.stop_string = delta.stop_string;
    if (delta.finish) {
        events += close_open_block();
    }
    return std::move(opening) + std::move(events);
}

std::string BlockFormat::typed_event(const Json& data) {
    return fmt::format("event: {}\ndata: {}\n\n", data.at("type").get<std::string>(),
                       to_text(data));
}

Json BlockFormat::arguments_object(const OutputPart& call, int json_depth) {
    if (!call.whole) {
        return Json::object();
    }
    Json arguments = parse_object(call.text, json_depth);
    return arguments.is_null() ? Json{{"arguments", call.text}} : std::move(arguments);
}

std::string BlockFormat::close_open_block() {
    const OutputParts& blocks = streamed_.parts;
    return std::exchange(open_, false) ? close_block(blocks.size() - 1, blocks.back()) : "";
}

}  // namespace halfbyte
