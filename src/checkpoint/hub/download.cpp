#include <algorithm>
#include <atomic>
#include <exception>
#include <span>
#include <thread>
#include <vector>

#include "base/log.h"
#include "base/progress.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"

namespace halfbyte {
namespace {

constexpr std::size_t kConnections = 8;

class Download {
public:
    Download(const HubOptions& options, const std::string& id, const std::string& commit)
        : options_(options), id_(id), commit_(commit), cache_(options.cache, id) {}

    void run(const std::set<std::string>& names) {
        for (const std::string& name : names) {
            if (!std::filesystem::exists(cache_.snapshot(commit_) / name)) {
                files_.push_back({.name = name});
            }
        }
        if (files_.empty()) {
            return;
        }
        for_each_file(
            [&](HubClient& client, HubFile& file) { file = client.describe(commit_, file.name); });

        std::uint64_t total = 0;
        std::uint64_t missing = 0;
        for (const HubFile& file : files_) {
            total += file.size;
            missing += file.size - cache_.bytes_held(file);
        }
        cache_.require_free_space(missing);
        log_info("{}: downloading {} to {}", id_, format_bytes(missing), options_.cache.string());

        Progress progress("Downloading", total);
        for_each_file([&](HubClient& client, HubFile& file) { fetch(client, file, progress); });
    }

private:
    /// The first failure stops the other connections, and is thrown.
    void for_each_file(const std::function<void(HubClient&, HubFile&)>& work) {
        std::atomic<std::size_t> next = 0;
        std::exception_ptr failure;
        const auto take_files = [&] {
            try {
                HubClient client(options_, id_);
                for (std::size_t i = next++; i < files_.size() && !failed_; i = next++) {
                    work(client, files_[i]);
                }
            } catch (...) {
                if (!failed_.exchange(true)) {
                    failure = std::current_exception();
                }
            }
        };
        std::vector<std::jthread> threads(std::min(kConnections, files_.size()));
        for (std::jthread& thread : threads) {
            thread = std::jthread(take_files);
        }
        threads.clear();
        if (failure) {
            std::rethrow_exception(failure);
        }
    }

    void fetch(HubClient& client, const HubFile& file, Progress& progress) const {
        const OutputFile guard = open_in_cache(cache_.lock_file(file.etag));
        if (!guard.try_lock()) {
            log_info("{}: waiting for another download of {}", id_, file.name);
            guard.lock();
        }

        const std::uint64_t held = cache_.bytes_held(file);
        progress.skip(static_cast<std::int64_t>(held));
        if (!cache_.has_blob(file)) {
            const OutputFile partial = open_in_cache(cache_.partial_blob(file));
            const auto write = [&](std::uint64_t offset, std::string_view bytes) {
                if (failed_) {
                    fail("another file has failed");
                }
                // At an offset, so that two writers agree where a file system ignores locks.
                partial.write(offset, std::as_bytes(std::span(bytes)));
            };
            client.download(commit_, file, held, write, progress);
            partial.resize(file.size);
            partial.sync();
            std::filesystem::rename(cache_.partial_blob(file), cache_.blob(file));
        }
        cache_.link(commit_, file);
    }

    const HubOptions& options_;
    const std::string& id_;
    const std::string& commit_;
    const HubCache cache_;
    std::vector<HubFile> files_;
    std::atomic<bool> failed_ = false;
};

}  // namespace

void download_files(const HubOptions& options, const std::string& id, const std::string& commit,
                    const std::set<std::string>& names) {
    Download(options, id, commit).run(names);
}

}  // namespace halfbyte
