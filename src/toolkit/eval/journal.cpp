#include "toolkit/eval/journal.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "toolkit/eval/endpoint.h"
#include "toolkit/eval/migration.h"
#include "toolkit/eval/run_file.h"

namespace halfbyte::eval {
namespace {

bool has_content(const std::filesystem::path& path) {
    std::error_code missing;
    return std::filesystem::file_size(path, missing) > 0 && !missing;
}

Settings identity_of(const TaskRun& run) {
    Settings identity = run.settings;
    identity.insert(run.system.begin(), run.system.end());
    identity.erase(kServerStarted);  // a server may be started again with the same model
    identity["task"] = run.task;
    identity["model"] = run.model;
    return identity;
}

/// A local model is known by its files, but any model may come to stand behind a URL and a name.
bool is_proven_same(const Settings& earlier, const Settings& now) {
    return !now.contains(kBaseUrl) || (now.contains(kServerStarted) && earlier == now);
}

}  // namespace

Journal::Journal(std::filesystem::path result_file, TaskRun& run, Resume resume)
    : result_file_(std::move(result_file)), path_(result_file_.string() + ".partial"), run_(run) {
    check_result_path(result_file_, kEvalFormat, run.task);

    const bool restart = resume == Resume::never;

    // An unfinished run began with all that the result file holds, so it comes first.
    std::optional<TaskRun> unfinished;
    if (!restart && has_content(path_)) {
        unfinished = parse_journal(read_file(path_), path_);
    }
    if (unfinished) {
        begun_ = adopt(std::move(*unfinished), path_, resume);
    } else if (!restart && has_content(result_file_)) {
        adopt(read_run(result_file_), result_file_, resume);
    }

    if (!file_.emplace(path_, O_WRONLY | O_CREAT).try_lock()) {
        fail("{}: another run is writing it", result_file_.string());
    }
    if (begun_) {
        file_->append("\n");  // ends an entry that a kill may have torn
    }
}

Journal::~Journal() {
    if (!has_content(path_)) {
        std::error_code ignored;
        std::filesystem::remove(path_, ignored);
    }
}

bool Journal::adopt(TaskRun earlier, const std::filesystem::path& source, Resume resume) {
    const std::optional<std::string> outdated = migrate_system(earlier.system, run_.system);
    const std::optional<std::string> difference =
        find_difference(identity_of(earlier), "the file", identity_of(run_), "this run");
    if (difference || earlier.metrics != run_.metrics) {
        fail("{}: holds another run: {}; choose another --output-file, or add --restart",
             source.string(), difference.value_or("the metrics differ"));
    }
    if (outdated) {
        const std::string copy = source.string() + ".earlier";
        write_output_file(copy, read_file(source));
        log_warning("{}: when its {} answers were given, {}. They are asked again, and kept in {}",
                    source.string(), earlier.answers.size(), *outdated, copy);
        return false;
    }
    run_.answers = std::move(earlier.answers);
    std::erase_if(run_.answers,
                  [](const GradedAnswer& answer) { return answer.finish == AnswerFinish::failed; });
    if (resume != Resume::vouched && !is_proven_same(earlier.system, run_.system)) {
        fail(
            "{}: holds answers from {}, where another model may be served by now; add --resume if "
            "it is the same, or --restart to ask everything anew",
            source.string(), run_.system.at(kBaseUrl));
    }
    return true;
}

void Journal::add(const GradedAnswer& answer) {
    if (answer.finish == AnswerFinish::failed) {
        return;
    }
    // Nothing is replaced before there is a new answer, so a run that cannot start loses nothing.
    if (!begun_) {
        begun_ = true;
        file_->resize(0);
        file_->append(journal_heading(run_));
        for (const GradedAnswer& earlier : run_.answers) {
            add(earlier);
        }
    }
    file_->append(journal_entry(run_, answer));
}

void Journal::finish() {
    write_run(result_file_, run_);
    std::filesystem::remove(path_);
}

}  // namespace halfbyte::eval
