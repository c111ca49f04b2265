#pragma once

#include <cstdint>
#include <memory>

#include "server/http.h"
#include "server/metrics.h"
#include "server/worker_pool.h"

namespace halfbyte {

/// Answers every request for one model.
class Routes {
public:
    Routes(ServedModel model, const Limits& limits);

    /// Quick: whatever has a body to parse moves to another thread.
    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange);

    /// Waits for the work in hand, and takes no more.
    void stop();

private:
    ServedModel model_;
    Limits limits_;
    std::int64_t created_;
    Metrics metrics_;

    // Apart, so that long prompts being read cannot hold up the streams being written.
    WorkerPool writers_;
    WorkerPool readers_;
};

}  // namespace halfbyte
