#pragma once

#include <string>

#include "server/fields/field.h"
#include "server/reply.h"

namespace halfbyte::openai {

/// OpenAI's errors and its end of a stream, which SGLang's own routes use too.
class BasicFormat : public ReplyFormat {
public:
    HttpResponse error(const ApiError& error) const override;
    LazyText closing_events(const Usage& usage) override;
    LazyText error_events(const ApiError& error) final;
};

/// The envelope that chats and completions share. A route supplies the choices.
class Format : public BasicFormat {
public:
    LazyText body(std::span<const Delta> choices, const Usage& usage) const final;
    LazyText closing_events(const Usage& usage) final;

protected:
    struct Names {
        const char* id_prefix;
        const char* object;
        const char* chunk_object;
    };

    /// `extra` has more members for the body and for a choice's first chunk, each after a comma.
    Format(const Names& names, const Field& body, const ServedModel& model, std::string extra = {});

    virtual LazyText whole_choice(const Delta& choice) const = 0;

    /// The event for one choice's share of a stream.
    LazyText chunk(LazyText choice, bool is_first = false) const;

    static LazyText make_choice(const Delta& delta, const char* key, LazyText content,
                                LazyText logprobs);

private:
    // Each up to the list of choices
    std::string body_opening_;
    std::string chunk_opening_;

    std::string extra_;
    bool include_usage_;
};

}  // namespace halfbyte::openai
