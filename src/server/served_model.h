#pragma once

#include <string>

#include "checkpoint/generation_config.h"
#include "model/layout.h"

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
};

}  // namespace halfbyte
