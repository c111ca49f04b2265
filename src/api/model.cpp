#include <mutex>

#include "api/stream.h"
#include "api/translate.h"
#include "base/log.h"
#include "halfbyte/halfbyte.h"
#include "runtime/local_model.h"

namespace halfbyte {
namespace {

/// The commands log more, but a library should not fill its host's terminal.
void start_quietly() {
    static std::once_flag once;
    std::call_once(once, set_log_level, LogLevel::warning);
}

}  // namespace

struct Model::State {
    explicit State(const ModelOptions& options) : local(options), served(local.served()) {}

    LocalModel local;
    ServedModel served;
};

Model::Model(const std::string& path, const LoadOptions& options) {
    start_quietly();
    try {
        state_ = std::make_shared<State>(to_model_options(path, options));
    } catch (const std::exception& error) {
        throw LoadError(error.what());
    }
}

Stream Model::stream(const std::string& prompt, const RequestOptions& options) const {
    const std::shared_ptr<const ServedModel> served(state_, &state_->served);
    return Stream(std::make_unique<Stream::State>(
        served, [&] { return to_request(*served, prompt, options); }));
}

Stream Model::stream_chat(const std::vector<ChatMessage>& messages,
                          const RequestOptions& options) const {
    const std::shared_ptr<const ServedModel> served(state_, &state_->served);
    return Stream(std::make_unique<Stream::State>(
        served, [&] { return to_request(*served, messages, options); }));
}

Completion Model::generate(const std::string& prompt, const RequestOptions& options) const {
    return stream(prompt, options).result();
}

Completion Model::chat(const std::vector<ChatMessage>& messages,
                       const RequestOptions& options) const {
    return stream_chat(messages, options).result();
}

int Model::context_length() const {
    return state_->served.engines.capacity().context_length;
}

void v1::set_verbosity(Verbosity verbosity) {
    start_quietly();  // or a later load would undo this
    const LogLevel quiet = verbosity == Verbosity::warnings ? LogLevel::warning : LogLevel::error;
    set_log_level(verbosity == Verbosity::info ? LogLevel::info : quiet);
}

std::string v1::version() {
    return HALFBYTE_VERSION;
}

}  // namespace halfbyte
