#include <algorithm>
#include <atomic>
#include <exception>
#include <span>
#include <thread>
#include <vector>

#include "base/format_bytes.h"
#include "base/log.h"
#include "base/progress.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"

namespace halfbyte {
namespace {

constexpr std::size_t kConnections = 8;

/// The first failure sets `failed`, which stops the other connections, and is thrown.
void for_each_file(const HubOptions& options, const std::string& id, std::span<HubFile> files,
                   std::atomic<bool>& failed,
                   const std::function<void(HubClient&, HubFile&)>& work) {
    std::atomic<std::size_t> next = 0;
    std::exception_ptr failure;
    const auto take_files = [&] {
        try {
            HubClient client(options, id);
            for (std::size_t i = next++; i < files.size() && !failed; i = next++) {
                work(client, files[i]);
            }
        } catch (...) {
            if (!failed.exchange(true)) {
                failure = std::current_exception();
            }
        }
    };
    std::vector<std::jthread> threads(std::min(kConnections, files.size()));
    for (std::jthread& thread : threads) {
        thread = std::jthread(take_files);
    }
    threads.clear();
    if (failure) {
        std::rethrow_exception(failure);
    }
}

}  // namespace

void download_files(const HubOptions& options, const std::string& id, const std::string& commit,
                    const std::set<std::string>& names) {
    const HubCache cache(options.cache, id);
    std::vector<HubFile> files;
    for (const std::string& name : names) {
        if (!std::filesystem::exists(cache.snapshot(commit) / name)) {
            files.push_back({.name = name});
        }
    }
    if (files.empty()) {
        return;
    }
    std::atomic<bool> failed = false;
    for_each_file(options, id, files, failed, [&](HubClient& client, HubFile& file) {
        file = client.describe(commit, file.name);
    });

    std::uint64_t total = 0;
    std::uint64_t missing = 0;
    for (const HubFile& file : files) {
        total += file.size;
        missing += file.size - cache.bytes_held(file);
    }
    cache.require_free_space(missing);
    log_info("{}: downloading {} to {}", id, format_bytes(missing), options.cache.string());

    Progress progress("Downloading", total);
    for_each_file(options, id, files, failed, [&](HubClient& client, const HubFile& file) {
        const OutputFile guard = open_in_cache(cache.lock_file(file.etag));
        if (!guard.try_lock()) {
            log_info("{}: waiting for another download of {}", id, file.name);
            guard.lock();
        }

        const std::uint64_t held = cache.bytes_held(file);
        progress.skip(static_cast<std::int64_t>(held));
        if (!cache.has_blob(file)) {
            const OutputFile partial = open_in_cache(cache.partial_blob(file));
            const auto write = [&](std::uint64_t offset, std::string_view bytes) {
                if (failed) {
                    fail("another file has failed");
                }
                // At an offset, so that two writers agree where a file system ignores locks.
                partial.write(offset, std::as_bytes(std::span(bytes)));
            };
            client.download(commit, file, held, write, progress);
            partial.resize(file.size);
            partial.sync();
            std::filesystem::rename(cache.partial_blob(file), cache.blob(file));
        }
        cache.link(commit, file);
    });
}

}  // namespace halfbyte
