#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/field.h"
#include "server/reply.h"

namespace halfbyte::openai {

inline constexpr const char* kDoneEvent = "data: [DONE]\n\n";

/// Server-sent events.
std::string event(const Json& data);
std::string error_events(const ApiError& error);

std::string random_id(std::string_view prefix);

/// The envelope that chats and completions share. A route supplies the choices.
class Format : public ReplyFormat {
public:
    std::string body(std::span<const Delta> choices, const Usage& usage) const final;
    HttpResponse error(const ApiError& error) const final;
    std::string closing_events(const Usage& usage) final;
    std::string error_events(const ApiError& error) final;

protected:
    struct Names {
        const char* id_prefix;
        const char* object;
        const char* chunk_object;
    };

    Format(const Names& names, const Field& body, const ServedModel& model);

    virtual Json whole_choice(const Delta& choice) const = 0;

    /// The event for one choice's share of a stream.
    std::string chunk(Json choice) const;

    static Json make_choice(const Delta& delta, const char* key, Json content, Json logprobs);

private:
    Json envelope(const char* object, Json choices) const;

    Names names_;
    std::string id_;
    std::int64_t created_;
    std::string model_name_;
    bool include_usage_;
};

}  // namespace halfbyte::openai
