// Usage: halfbyte-scripted MODEL_FOLDER TEMPLATE CONTEXT_LENGTH KEY
//
// The real server, template, tokenizer, grammars and scheduler, with a script in place of the
// forward pass. It writes "ready" and then each prompt to standard output, as lines of JSON, and
// reads what the model says, end token included, from standard input. A signal ends it.

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <array>
#include <iostream>
#include <map>

#include "base/json.h"
#include "engine/replicas.h"
#include "server/server.h"
#include "support/blocking_executor.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

constexpr int kPageSize = 16;

bool allows(const SharedMask& mask, TokenId id) {
    return !mask || ((*mask)[id / 32] >> (id % 32) & 1) != 0;
}

class PipedExecutor : public BlockingExecutor {
public:
    PipedExecutor(const Tokenizer& tokenizer, int context_length)
        : tokenizer_(tokenizer), context_length_(context_length) {}

    Capacity capacity() const override {
        return {.vocab_size = tokenizer_.vocab_size(),
                .context_length = context_length_,
                .page_size = kPageSize,
                .pages = 2 * context_length_ / kPageSize,
                .max_running = 1,
                .chunk_size = 8192};
    }

private:
    StepOutput run_step(const StepPlan& plan) override {
        StepOutput output;
        for (const PlanEntry& entry : plan.entries) {
            for (int position = entry.start; position < entry.end(); ++position) {
                slot(entry, position) = entry.tokens[position - entry.start];
            }
            OutputEntry& result = output.entries.emplace_back();
            if (entry.samples) {
                result.sampled.push_back({next_token(entry)});
            }
        }
        return output;
    }

    /// The pages hold tokens instead of keys and values, so a cached prefix can be read back.
    TokenId& slot(const PlanEntry& entry, int position) {
        return pages_[entry.pages[position / kPageSize]][position % kPageSize];
    }

    TokenId next_token(const PlanEntry& entry) {
        const int said = entry.end() - entry.prompt_length;
        if (said == 0) {
            reply_ = ask_for_reply(entry);
        }
        const TokenId id = reply_.at(said);
        if (!entry.masks.empty() && !allows(entry.masks[0], id)) {
            fail("a mask forbids the last token of: {}",
                 tokenizer_.decode(std::span(reply_).first(said + 1), false));
        }
        return id;
    }

    std::vector<TokenId> ask_for_reply(const PlanEntry& entry) {
        std::vector<TokenId> prompt(entry.prompt_length);
        for (int position = 0; position < entry.prompt_length; ++position) {
            prompt[position] = slot(entry, position);
        }
        std::cout << Json(tokenizer_.decode(prompt, false)) << '\n' << std::flush;

        Json reply;
        std::cin >> reply;
        return tokenizer_.encode(reply.get<std::string>(), false);
    }

    const Tokenizer& tokenizer_;
    int context_length_;
    std::map<PageId, std::array<TokenId, kPageSize>> pages_;
    std::vector<TokenId> reply_;
};

void serve(const char* folder, const char* template_file, int context_length, const char* key) {
    const Tokenizer tokenizer(folder);
    const ChatTemplate chat_template = ChatTemplate::load(folder, template_file).value();
    Replicas engines(std::make_unique<PipedExecutor>(tokenizer, context_length), {});

    Server server({.keys = {.tenants = {key}}});
    server.serve({.name = "scripted",
                  .engines = engines,
                  .tokenizer = tokenizer,
                  .chat_template = &chat_template,
                  .defaults = read_generation_config(folder),
                  .markup = detect_markup(chat_template)});
    std::cout << Json("ready") << '\n' << std::flush;
    pause();
}

}  // namespace
}  // namespace halfbyte

int main(int argc, char** argv) {
    try {
        halfbyte::ensure(argc == 5, "usage: halfbyte-scripted FOLDER TEMPLATE CONTEXT_LENGTH KEY");
        halfbyte::serve(argv[1], argv[2], std::stoi(argv[3]), argv[4]);
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
