#pragma once

#include <memory>
#include <string>

#include "base/worker_pool.h"
#include "server/http/http.h"
#include "server/metrics.h"
#include "server/reply.h"
#include "server/server.h"
#include "text/grammar/grammar_compiler.h"

namespace halfbyte {

/// Moves each request through its stages, each on its own pool of threads.
class Dispatcher {
public:
    Dispatcher(ServedModel model, const ServerOptions& options,
               std::shared_ptr<MemoryBudget> budget);
    Dispatcher(const Dispatcher&) = delete;
    Dispatcher& operator=(const Dispatcher&) = delete;
    ~Dispatcher();

    /// Throws if the request is sure to be refused, whatever its body.
    void screen(const HttpRequest& request, const std::string& tenant) const;

    /// Quick: whatever takes time moves to another thread. It answers, or throws.
    void handle(HttpRequest request, std::string tenant, const std::shared_ptr<Exchange>& exchange);

    /// Waits for the work in hand, and takes no more.
    void stop();

private:
    struct Job;
    using SharedJob = std::shared_ptr<Job>;
    using Stage = void (Dispatcher::*)(const SharedJob&);

    /// Unless the client has left by then. What the stage throws is the answer.
    void run_on(WorkerPool& pool, const SharedJob& job, Stage stage);

    // The stages of a request. Each answers it or passes it on.
    void report(const SharedJob& job);
    void read_quickly(const SharedJob& job);
    void read(const SharedJob& job);
    void compile_quickly(const SharedJob& job);
    void compile(const SharedJob& job);
    void submit(const SharedJob& job);

    ServedModel model_;
    Limits limits_;
    std::shared_ptr<MemoryBudget> budget_;
    int stream_interval_;
    Metrics metrics_;
    GrammarCompiler grammar_;

    // Apart, so that slow work holds up only its like.
    WorkerPool writers_;
    WorkerPool slow_compilers_;
    WorkerPool compilers_;
    WorkerPool bulk_readers_;
    WorkerPool readers_;
    WorkerPool reporters_;
};

}  // namespace halfbyte
