#include "toolkit/tune/locked_table.h"

#include <fcntl.h>

#include "base/log.h"
#include "runtime/loading/tuning.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

fs::path writable_table_path(const ModelOptions& options, const Backend& device) {
    const fs::path file = table_path(options, device);
    if (file.empty()) {
        fail("there is nowhere to keep the table: name a file with --tuning-table, or set HOME");
    }
    std::error_code error;
    fs::create_directories(fs::absolute(file).parent_path(), error);
    if (error) {
        fail("{}: its folder cannot be made: {}", file.string(), error.message());
    }
    return fs::is_symlink(file) ? fs::weakly_canonical(file) : file;
}

fs::path set_aside(const fs::path& file) {
    fs::path aside = file.string() + ".old";
    for (int number = 2; fs::exists(aside); ++number) {
        aside = fmt::format("{}.old{}", file.string(), number);
    }
    fs::rename(file, aside);
    return aside;
}

}  // namespace

LockedTable::LockedTable(const ModelOptions& options, const Backend& device)
    : file_(writable_table_path(options, device)),
      device_(device),
      lock_(lock_path(), O_WRONLY | O_CREAT) {
    if (!lock_.try_lock()) {
        fail("{}: another `halfbyte tune` is writing it", file_.string());
    }
    try {
        table = fs::exists(file_) ? read_table(file_, device) : TuningTable{};
        log_dropped_rows(table, file_);
    } catch (const Error& error) {
        if (file_ != default_table_path(device) && !looks_like_table(file_)) {
            fs::remove(lock_path());
            fail("{}: is not a tuning table, and is left as it is", file_.string());
        }
        log_warning("{}. It is set aside as {}", error.what(), set_aside(file_).string());
    }
}

LockedTable::~LockedTable() {
    std::error_code ignored;
    fs::remove(lock_path(), ignored);
}

}  // namespace halfbyte
