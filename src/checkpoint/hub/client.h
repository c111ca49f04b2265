#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/http.h"
#include "checkpoint/hub/hub.h"

namespace halfbyte {

class Progress;

struct HubListing {
    std::string commit;
    std::set<std::string> files;
};

/// The hub's API for one model, with retries. For one thread at a time.
class HubClient {
public:
    using ByteSink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

    HubClient(const HubOptions& options, std::string id);

    /// The files of the revision that the options name.
    HubListing list();

    HubFile describe(const std::string& commit, const std::string& name);

    /// Delivers the file from `offset` to its end. A server that cannot resume starts again from
    /// the first byte, so offsets may go back; they never skip.
    void download(const std::string& commit, const HubFile& file, std::uint64_t offset,
                  const ByteSink& on_bytes, Progress& progress);

private:
    std::string file_url(const std::string& commit, const std::string& name) const;
    HubResponse send(const HubRequest& request, std::string_view what);

    /// Runs `attempt` until it throws no TransientError. It may reset the count of `failures`.
    void retry(const std::function<void(int& failures)>& attempt);

    const HubOptions& options_;
    std::string id_;
    HubConnection connection_;
};

/// Adds to the commit's snapshot those of these files that it lacks, several at a time.
void download_files(const HubOptions& options, const std::string& id, const std::string& commit,
                    const std::set<std::string>& names);

}  // namespace halfbyte
