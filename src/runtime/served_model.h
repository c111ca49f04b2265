#pragma once

#include <string>

#include "checkpoint/generation_config.h"
#include "model/layout.h"
#include "runtime/model_card.h"
#include "text/output/markup.h"

namespace halfbyte {

class ChatTemplate;
class Replicas;
class Tokenizer;

/// A loaded model. What it refers to must outlive the server.
struct ServedModel {
    std::string name;
    Replicas& engines;
    const Tokenizer& tokenizer;
    const ChatTemplate* chat_template = nullptr;  // without one, chat requests are refused
    GenerationConfig defaults;
    Layout layout;
    int experts = 0;  // in a layer
    Markup markup;
    bool raw_calls = false;  // the operator wants calls left in the text

    /// A JSON object of template variables, for requests that lack them.
    std::string template_defaults = "{}";
    ModelCard card;
};

}  // namespace halfbyte
