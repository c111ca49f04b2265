#pragma once

#include <chrono>
#include <cstddef>

#include "base/sampling.h"
#include "text/grammar/output_rules.h"

namespace halfbyte {

/// What clients may ask of the server. The queue's limits are in EngineOptions.
struct Limits {
    // Of all clients together
    std::size_t connections = 8192;
    std::size_t buffered_bytes = 320 << 20;  // of bodies, parsed requests, grammars and answers

    std::size_t body_bytes = 32 << 20;
    std::size_t header_bytes = 64 << 10;
    std::size_t unread_bytes = 4 << 20;  // of a stream whose reader has fallen behind

    std::chrono::milliseconds header_timeout = std::chrono::seconds(10);
    std::chrono::milliseconds body_timeout = std::chrono::seconds(60);
    std::chrono::milliseconds idle_timeout = std::chrono::seconds(900);
    std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);

    /// The silence after which a stream gets a comment. Long, since some clients fail on one.
    std::chrono::milliseconds keep_alive_interval = std::chrono::seconds(240);

    int json_depth = 128;
    int json_growth = 10;  // the memory that parsing may take, in times the body
    int messages = 20'000;
    int tools = 512;
    int prompts = 256;
    int choices = 16;                    // `n`
    int top_logprobs = kMaxTopLogprobs;  // can only be lowered
    int logit_biases = kMaxLogitBiases;  // can only be lowered
    int stop_strings = 16;
    int stop_string_bytes = 256;
    int stop_tokens = 1024;
    int cache_salt_bytes = 1024;
    GrammarLimits grammar;
};

}  // namespace halfbyte
