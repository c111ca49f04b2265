#include "text/grammar/grammar_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kMostOfOneTenant = 256;

// Of the memory budget. Grammars that nobody uses would otherwise keep a small one full for good.
constexpr std::size_t kFifthsOfBudget = 2;

// For an entry, and for the small parts of its grammar that nothing else counts.
constexpr std::size_t kEntryBytes = 4 << 10;

/// All that a grammar depends on.
void visit_key(const OutputRules& rules, FunctionRef<void(std::string_view)> write) {
    const auto add = [&](std::string_view text) {
        write(fmt::format("{}:", text.size()));
        write(text);
    };
    const ToolRules& tools = rules.tools;
    add(fmt::format("{} {} {} {} {} {}", static_cast<int>(rules.reasoning.start),
                    static_cast<int>(rules.answer.form), static_cast<const void*>(tools.syntax),
                    static_cast<int>(tools.choice), tools.parallel, tools.tools.size()));
    add(rules.reasoning.tags.open);
    add(rules.reasoning.tags.close);
    add(rules.reasoning.answer_has_begun ? "begun" : "");
    add(rules.answer.source);
    add(tools.name);
    add(tools.listed_only ? "listed" : "");
    for (const ToolRule& tool : tools.tools) {
        add(tool.name);
        add(tool.parameters);
        add(tool.strict ? "strict" : "");
        add(tool.input ? std::to_string(static_cast<int>(tool.input->syntax)) : "");
        add(tool.input ? std::string_view(tool.input->definition) : "");
    }
    for (const TokenId token : rules.end_tokens) {
        add(std::to_string(token));
    }
}

std::string key_of(const OutputRules& rules, Reservation& memory) {
    std::size_t size = 0;
    visit_key(rules, [&](std::string_view text) { size += text.size(); });
    memory.resize(kEntryBytes + size, "the grammar");

    std::string key;
    key.reserve(size);
    visit_key(rules, [&](std::string_view text) { key += text; });
    return key;
}

}  // namespace

GrammarCache::Grammar GrammarCache::find_or_make(const OutputRules& rules,
                                                 const Requester& requester,
                                                 std::chrono::milliseconds patience,
                                                 FunctionRef<Grammar()> make) {
    Entry wanted{requester.reservation()};
    wanted.key = key_of(rules, wanted.key_memory);
    wanted.hash = std::hash<std::string>()(wanted.key);

    std::unique_lock lock(mutex_);
    Shelf& shelf = shelves_[requester.tenant];
    if (!made_.wait_for(lock, requester.left, patience,
                        [&] { return !shelf.coming.contains(wanted.hash); })) {
        requester.check_present();
        return nullptr;
    }
    const auto found = std::ranges::find(shelf.entries, wanted.hash, &Entry::hash);
    if (found == shelf.entries.end()) {
        shelf.coming.insert(wanted.hash);
        lock.unlock();
        Grammar made = make_entry(shelf, std::move(wanted), make);
        keep_to_limits(shelf, requester.budget.get());
        return made;
    }
    shelf.entries.splice(shelf.entries.begin(), shelf.entries, found);
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it must outlast the lock.
    const std::shared_ptr<const Entry> known = *found;
    lock.unlock();

    Grammar grammar = known->key == wanted.key ? known->grammar : make();
    keep_to_limits(shelf, requester.budget.get());  // Grammars grow as they are used.
    return grammar;
}

GrammarCache::Grammar GrammarCache::make_entry(Shelf& shelf, Entry entry,
                                               FunctionRef<Grammar()> make) {
    const auto end_making = [&] {
        const std::scoped_lock lock(mutex_);
        shelf.coming.erase(entry.hash);
        if (entry.grammar) {
            shelf.entries.push_front(std::make_shared<const Entry>(std::move(entry)));
        }
        made_.notify_all();
    };
    Grammar grammar;
    try {
        entry.grammar = grammar = make();
    } catch (...) {
        end_making();
        throw;
    }
    end_making();
    return grammar;
}

void GrammarCache::keep_to_limits(Shelf& grown, const MemoryBudget* budget) {
    Entries dropped;  // freed once the lock is released
    const std::scoped_lock lock(mutex_);
    while (grown.entries.size() > kMostOfOneTenant) {
        dropped.splice(dropped.end(), grown.entries, std::prev(grown.entries.end()));
    }

    std::size_t bytes = 0;
    for (const auto& [tenant, shelf] : shelves_) {
        for (const auto& entry : shelf.entries) {
            bytes += entry->bytes();
        }
    }
    const auto shrink_to = [&](std::size_t most, bool idle_only) {
        for (std::size_t freed = 1; freed > 0 && bytes > most; bytes -= std::min(bytes, freed)) {
            freed = drop_one(idle_only, dropped);
        }
    };
    if (budget != nullptr) {
        shrink_to(budget->bytes() / 5 * kFifthsOfBudget, true);
    }
    shrink_to(most_bytes_, false);
}

void GrammarCache::give_back(std::size_t bytes) {
    Entries dropped;  // freed once the lock is released
    const std::scoped_lock lock(mutex_);
    for (std::size_t freed = 1; freed > 0 && bytes > 0; bytes -= std::min(bytes, freed)) {
        freed = drop_one(true, dropped);
    }
}

/// Takes the oldest of the tenant who has the most, and returns its bytes, or 0 if there is none.
std::size_t GrammarCache::drop_one(bool idle_only, Entries& dropped) {
    Entries* fullest = nullptr;
    Entries::iterator victim;
    std::size_t most = 0;
    for (auto& [tenant, shelf] : shelves_) {
        std::size_t bytes = 0;
        auto oldest = shelf.entries.end();
        for (auto entry = shelf.entries.begin(); entry != shelf.entries.end(); ++entry) {
            bytes += (*entry)->bytes();
            oldest = !idle_only || (*entry)->grammar.use_count() == 1 ? entry : oldest;
        }
        if (oldest != shelf.entries.end() && bytes > most) {
            fullest = &shelf.entries;
            victim = oldest;
            most = bytes;
        }
    }
    if (!fullest) {
        return 0;
    }
    dropped.splice(dropped.end(), *fullest, victim);
    return dropped.back()->bytes();
}

}  // namespace halfbyte::grammar
