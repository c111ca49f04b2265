#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "halfbyte/halfbyte.h"
#include "runtime/generation.h"

namespace halfbyte {

struct Stream::State {
    /// Submits the request that `translate` returns. Throws the public header's exceptions.
    State(std::shared_ptr<const ServedModel> served,
          const std::function<GenerationRequest()>& translate);

    /// Waits for what the engine has next.
    Chunk read();
    void throw_if_failed() const;

    const std::shared_ptr<const ServedModel> model;  // which must outlive the generation
    Generation generation;

    std::mutex reading;  // guards all but `generation.cancel`
    Completion completion;
    std::optional<std::string> failure;
    bool refused = false;  // the failure lies with the request
};

}  // namespace halfbyte
