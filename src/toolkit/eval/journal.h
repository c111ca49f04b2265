#pragma once

#include <optional>

#include "base/output_file.h"
#include "toolkit/eval/run.h"

namespace halfbyte::eval {

/// Whether to go on from the answers of an earlier run.
enum class Resume {
    if_proven,  // that the same model gave them
    vouched,    // the user says that the server has the same model as then
    never,
};

/// Keeps a run's answers beside its result file until that is written, so that a kill loses none.
class Journal {
public:
    /// Gives `run` the answers that an earlier run to this file got, as far as `resume` allows.
    /// Fails if those came from another model or other settings, or if that run is still going.
    Journal(std::filesystem::path result_file, TaskRun& run, Resume resume);
    Journal(const Journal&) = delete;
    Journal& operator=(const Journal&) = delete;
    ~Journal();

    void add(const GradedAnswer& answer);

    /// Writes the result file, which then stands in for the journal.
    void finish();

private:
    /// False if its answers are outdated, and so are to be replaced.
    bool adopt(TaskRun earlier, const std::filesystem::path& source, Resume resume);

    std::filesystem::path result_file_;
    std::filesystem::path path_;
    TaskRun& run_;
    std::optional<OutputFile> file_;
    bool begun_ = false;
};

}  // namespace halfbyte::eval
