#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "device/tensor.h"

namespace halfbyte {

/// Lets the ranks of one memory domain hold a weight once. Whichever comes first loads it, so all
/// their back ends must live as long as any of them runs. Thread-safe.
class WeightPool {
public:
    const Matrix* find_or_load(const std::string& key, FunctionRef<const Matrix*()> load) {
        Entry& entry = entry_for(key);
        const std::lock_guard lock(entry.loading);
        if (entry.matrix == nullptr) {
            entry.matrix = load();
        }
        return entry.matrix;
    }

private:
    struct Entry {
        std::mutex loading;
        const Matrix* matrix = nullptr;
    };

    Entry& entry_for(const std::string& key) {
        const std::lock_guard lock(mutex_);
        return entries_[key];
    }

    std::mutex mutex_;
    std::map<std::string, Entry> entries_;
};

}  // namespace halfbyte
