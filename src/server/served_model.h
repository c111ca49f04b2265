#pragma once

#include <string>

#include "checkpoint/generation_config.h"

namespace halfbyte {

class ChatTemplate;
class Engine;
class Tokenizer;

/// A loaded model. What it refers to must outlive the server.
struct ServedModel {
    std::string name;
    Engine& engine;
    const Tokenizer& tokenizer;
    const ChatTemplate* chat_template = nullptr;  // without one, chat requests are refused
    GenerationConfig defaults;
};

}  // namespace halfbyte
