#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "base/function_ref.h"
#include "text/grammar/compiled_grammar.h"

namespace halfbyte::grammar {

/// The grammars that each tenant used last. A tenant finds only its own, and room is made at the
/// cost of whoever has the most. Thread-safe.
///
/// Nothing is reserved, compiled, compared or freed under its lock.
class GrammarCache {
public:
    using Grammar = std::shared_ptr<CompiledGrammar>;

    explicit GrammarCache(std::size_t most_bytes) : most_bytes_(most_bytes) {}

    /// Calls `make` unless the grammar is known, and keeps its result unless that is null. If
    /// another thread is making the same, it waits, and returns null once `patience` is over.
    Grammar find_or_make(const OutputRules& rules, const Requester& requester,
                         std::chrono::milliseconds patience, FunctionRef<Grammar()> make);

    /// Drops grammars that no request uses, until so many bytes are freed or none is left.
    void give_back(std::size_t bytes);

private:
    struct Entry {
        std::size_t bytes() const { return key_memory.bytes() + grammar->bytes(); }

        Reservation key_memory;
        std::string key;
        std::size_t hash = 0;
        Grammar grammar;
    };
    using Entries = std::list<std::shared_ptr<const Entry>>;

    struct Shelf {
        Entries entries;               // the newest first
        std::set<std::size_t> coming;  // the hashes of those that are being made
    };

    Grammar make_entry(Shelf& shelf, Entry entry, FunctionRef<Grammar()> make);
    void keep_to_limits(Shelf& grown, const MemoryBudget* budget);
    std::size_t drop_one(bool idle_only, Entries& dropped);

    const std::size_t most_bytes_;
    std::mutex mutex_;
    std::condition_variable_any made_;
    std::map<std::string, Shelf> shelves_;  // by tenant
};

}  // namespace halfbyte::grammar
