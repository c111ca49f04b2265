// Usage: ask MODEL QUESTION...
// Puts all the questions to a model at once, and prints each answer as it comes. The reasoning and
// the counts of tokens go to stderr.

#include <halfbyte/halfbyte.h>

#include <iostream>
#include <optional>
#include <string>
#include <vector>

namespace {

void print(halfbyte::Stream& stream) {
    bool reasoning = false;
    while (const std::optional<halfbyte::Chunk> chunk = stream.next()) {
        std::cerr << chunk->reasoning;
        reasoning = reasoning || !chunk->reasoning.empty();
        if (reasoning && !chunk->text.empty()) {
            std::cerr << "\n\n";
            reasoning = false;
        }
        std::cout << chunk->text << std::flush;
    }
    std::cout << '\n';

    const halfbyte::TokenUsage usage = stream.result().usage;
    std::cerr << usage.prompt_tokens << " tokens in, " << usage.completion_tokens << " out\n";
}

void ask(const std::string& model_path, const std::vector<std::string>& questions) {
    const halfbyte::Model model(model_path);

    halfbyte::RequestOptions options;
    options.temperature = 0;
    options.max_tokens = 512;

    // All are started before any is read, so they share the model's steps.
    std::vector<halfbyte::Stream> streams;
    streams.reserve(questions.size());
    for (const std::string& question : questions) {
        streams.push_back(model.stream_chat({{"user", question}}, options));
    }
    for (halfbyte::Stream& stream : streams) {
        print(stream);
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3) {
        std::cerr << "Usage: ask MODEL QUESTION...\n";
        return 2;
    }
    try {
        ask(argv[1], {argv + 2, argv + argc});
    } catch (const halfbyte::Exception& error) {
        std::cerr << "ask: " << error.what() << '\n';
        return 1;
    }
    return 0;
}
