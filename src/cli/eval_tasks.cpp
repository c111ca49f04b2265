// `eval gsm8k`, `eval gpqa` and `eval recall`, which differ only in their questions.

#include "base/log.h"
#include "cli/common/eval_target.h"
#include "cli/eval.h"
#include "cli/flags/client_flags.h"
#include "toolkit/eval/ask.h"
#include "toolkit/eval/journal.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte {
namespace {

using namespace eval;

constexpr int kMaxRepeats = 1000;
constexpr int kMaxLength = 1 << 24;

struct RunOptions {
    TargetOptions target;
    Decoding decoding;
    int concurrency = 32;
    std::string output_file;
    bool restart = false;
    bool resume = false;
};

template <class TaskOptions>
struct Options {
    RunOptions run;
    TaskOptions task;
};

using MakeQuestions = std::function<std::vector<Question>(Endpoint&)>;

Resume resume_of(const RunOptions& options) {
    if (options.restart && options.resume) {
        fail("give --resume or --restart, not both");
    }
    if (options.restart) {
        return Resume::never;
    }
    return options.resume ? Resume::vouched : Resume::if_proven;
}

void evaluate(const RunOptions& options, Task task, const MakeQuestions& make_questions = {}) {
    const Resume resume = resume_of(options);
    Target target(options.target);
    TaskRun run = new_run(task, options.decoding);
    run.model = target.name();
    run.system = target.system(task, options.decoding);

    std::optional<Journal> journal;
    if (!options.output_file.empty()) {
        journal.emplace(options.output_file, run, resume);
    }
    Endpoint& endpoint = target.endpoint();
    if (make_questions) {
        task.questions = make_questions(endpoint);
    }

    log_info("Asking for {} answers. {}", task.questions.size(),
             journal ? "If it stops, run it again with --resume to go on"
                     : "With no --output-file they cannot be resumed or compared");
    ask_questions(task, options.decoding, options.concurrency, endpoint, run,
                  [&](const GradedAnswer& answer) {
                      if (journal) {
                          journal->add(answer);
                      }
                  });

    fmt::print("{}", format_run(run));
    if (journal) {
        journal->finish();
    }
    if (run.count(AnswerFinish::truncated) > 0) {
        log_warning("Some answers ran into --max-tokens or the end of the context");
    }
    if (journal && run.count(AnswerFinish::failed) > 0) {
        log_warning("Some requests failed; running this again with --resume asks only those");
    }
}

Flags with_run_flags(Flags flags, RunOptions& options) {
    Decoding& decoding = options.decoding;
    flags.push_back(output_file_flag(options.output_file));
    flags.push_back(switch_flag("--restart", options.restart, true,
                                "Do not resume from the answers in the output file"));
    flags.push_back(switch_flag("--resume", options.resume, true,
                                "Vouch that --base-url still has the model that gave them"));
    add_group(flags, "Requests",
              {
                  number_flag("--concurrency,--max-concurrency", options.concurrency, {1, 1000},
                              "Requests at once"),
                  number_flag("--max-tokens", decoding.max_tokens, {},
                              "Of an answer with its reasoning. The default suits the task"),
                  number_flag("--temperature", decoding.temperature, {0, 100}, "0 is greedy"),
                  number_flag("--top-p", decoding.top_p, {0, 1}, "Default: the server's"),
                  number_flag("--seed", decoding.seed, {0}, "For sampling, shuffling and codes"),
                  extra_body_flag(decoding.extra_body),
              });
    add_target_flags(flags, options.target);
    return flags;
}

Flag limit_flag(std::optional<int>& limit) {
    return number_flag("--limit,--num-questions", limit, {}, "Ask only the first of the questions");
}

Flag repeats_flag(int& repeats) {
    return number_flag("--repeats", repeats, {1, kMaxRepeats}, "Answers to each question");
}

void run_recall(const Options<RecallOptions>& options) {
    const Decoding& decoding = options.run.decoding;
    evaluate(options.run, recall_task(), [&](Endpoint& endpoint) {
        return recall_questions(options.task, decoding.seed, endpoint.context_length(),
                                [&](const std::string& message) {
                                    return endpoint.count_chat_tokens(message, decoding);
                                });
    });
}

}  // namespace

Command eval_gsm8k_command() {
    const auto options = std::make_shared<Options<Gsm8kOptions>>();
    Gsm8kOptions& task = options->task;

    Flags flags = {
        required(text_flag("--data", "FILE", task.data, "JSONL or CSV, with question and answer")),
        text_flag("--shots-file", "FILE", task.shots_file,
                  "The examples are its first. Default: the last of --data"),
        number_flag("--shots,--num-shots", task.shots, {0, 1000},
                    "Worked examples. Default: 5, or 0 with --chat"),
        switch_flag("--chat", task.chat, true, "Ask in a chat, as thinking models need"),
        limit_flag(task.limit),
        repeats_flag(task.repeats),
    };
    return {
        .name = "gsm8k",
        .summary = "Arithmetic word problems, 5-shot and greedy",
        .example =
            "halfbyte eval gsm8k --base-url http://127.0.0.1:30000 --data test.jsonl "
            "--shots-file train.jsonl --output-file mxfp4.json",
        .flags = with_run_flags(std::move(flags), options->run),
        .run = [options] { evaluate(options->run, gsm8k_task(options->task)); },
    };
}

Command eval_gpqa_command() {
    const auto options = std::make_shared<Options<GpqaOptions>>();
    options->run.decoding.temperature = 1;

    Flags flags = {
        required(text_flag("--data", "FILE", options->task.data, "Your copy of GPQA's CSV")),
        limit_flag(options->task.limit),
        repeats_flag(options->task.repeats),
    };
    return {
        .name = "gpqa",
        .summary = "Multiple choice, with shuffled options and repeats",
        .example =
            "halfbyte eval gpqa --base-url http://127.0.0.1:30000 --data gpqa_diamond.csv "
            "--output-file mxfp4.json",
        .flags = with_run_flags(std::move(flags), options->run),
        .run =
            [options] {
                evaluate(options->run, gpqa_task(options->task, options->run.decoding.seed));
            },
    };
}

Command eval_recall_command() {
    const auto options = std::make_shared<Options<RecallOptions>>();
    RecallOptions& task = options->task;

    Flags flags = {
        list_flag("--lengths", task.lengths, {1, kMaxLength},
                  "Of the prompt, in tokens. Default: those of 1024,4096,16384 that fit"),
        list_flag("--depths", task.depths, {0, 100}, "Of the code, in percent from the start"),
        number_flag("--samples", task.samples, {1, kMaxRepeats}, "Codes for each length and depth"),
    };
    return {
        .name = "recall",
        .summary = "Find a code that is planted in a long text",
        .example = "halfbyte eval recall --model-path mxfp4 --lengths 1024,8192",
        .flags = with_run_flags(std::move(flags), options->run),
        .run = [options] { run_recall(*options); },
    };
}

}  // namespace halfbyte
