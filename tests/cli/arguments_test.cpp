// Help, and what the program says of wrong arguments.

#include <gtest/gtest.h>
#include <wordexp.h>

#include "cli/commands.h"
#include "cli/parser/arguments.h"
#include "cli/program.h"
#include "runtime/loading/shell_quote.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using Words = std::vector<std::string>;

Words split_as_a_shell(const std::string& line) {
    wordexp_t split{};
    if (wordexp(line.c_str(), &split, WRDE_NOCMD) != 0) {
        fail("a shell cannot read: {}", line);
    }
    Words words(split.we_wordv, split.we_wordv + split.we_wordc);
    wordfree(&split);
    return words;
}

/// Returns how many commands it has checked.
int check_help(const Command& command, const std::string& path) {
    SCOPED_TRACE(path);
    Words arguments = split_as_a_shell(path + " --help");
    arguments.erase(arguments.begin());
    const Ending help = run(arguments);
    EXPECT_EQ(help.status, 0);
    for (const std::string& line : split_list(help.out, '\n')) {
        EXPECT_LE(line.size(), 80) << line;
    }
    for (const Flag& flag : command.flags) {
        EXPECT_TRUE(flag.group.empty() || mentions(help.out, {"  " + flag.name()})) << flag.name();
    }

    const std::string heading = "\nExample:\n";
    const std::string example(trimmed(help.out.substr(help.out.find(heading) + heading.size())));
    EXPECT_TRUE(example.starts_with(path + " ")) << example;

    const Words words = split_as_a_shell(example);
    const Command program = halfbyte_command();
    EXPECT_NO_THROW(parse_arguments(program, {words.begin() + 1, words.end()}));

    int checked = 1;
    for (const Command& subcommand : command.subcommands) {
        checked += check_help(subcommand, path + " " + subcommand.name);
    }
    return checked;
}

TEST(Help, OfEveryCommandFitsATerminalAndHasAnExampleThatParses) {
    EXPECT_GE(check_help(halfbyte_command(), "halfbyte"), 20);
}

TEST(Help, ComesHoweverItIsAskedFor) {
    const std::string help = run({"eval", "kl", "--help"}).out;
    EXPECT_EQ(run({"help", "eval", "kl"}).out, help);
    EXPECT_EQ(run({"eval", "kl", "--window", "wrong", "-h"}).out, help);
    EXPECT_EQ(run({"--model", "m", "--prot", "--help"}).out, run({"--help", "serve"}).out);
    EXPECT_EQ(run({"eval", "help", "kl"}).out, help);
    EXPECT_EQ(run({"eval", "help"}).out, run({"eval", "--help"}).out);
    EXPECT_EQ(run({"serv", "--help"}).out, run({"--help"}).out);
    EXPECT_TRUE(run({"--version"}).out.starts_with("halfbyte 0."));
    EXPECT_EQ(run({"serve", "--version"}).out, run({"--version"}).out);
}

std::string complaint_about(const std::string& line) {
    const Ending ending = run(split_as_a_shell(line));
    EXPECT_EQ(ending.status, 2) << line;
    EXPECT_EQ(ending.out, "");
    return ending.err;
}

TEST(Arguments, ASlipGetsASuggestion) {
    const std::pair<std::string, std::string> slips[] = {
        {"serv", "serve"},
        {"quantise --model m", "quantize"},
        {"quantise --model chat", "quantize"},
        {"gsm8k", "eval gsm8k"},
        {"eval gsm", "gsm8k"},
        {"--verison", "--version"},
        {"serve --model m --prot 1", "--port"},
        {"--model m --tensor_parallel_size=2", "--tensor-parallel-size"},
        {"generate --modle m", "--model"},
        {"generate --model m -prompt a", "--prompt"},
        {"chat --model m --temp 0", "--temperature"},
        {"chat --model m --top 1", "--top-p or --top-k"},
        {"cost --outptu-file f", "--output-file"},
        {"serve --model m --device cdua", "cuda"},
        {"chat --model m --kv-cache-dtype fp8", "fp8_e4m3"},
        {"chat --model m --speculative-algorithm eagle", "EAGLE"},
    };
    for (const auto& [line, meant] : slips) {
        EXPECT_TRUE(mentions(complaint_about(line), {"did you mean " + meant + "?"}));
    }
    EXPECT_FALSE(mentions(complaint_about("chat --model m --colour"), {"did you mean"}));
}

TEST(Arguments, AWrongOneIsNamed) {
    EXPECT_TRUE(mentions(complaint_about(""), {"serve", "generate"}));
    EXPECT_TRUE(mentions(complaint_about("eval"), {"gsm8k"}));
    EXPECT_TRUE(mentions(complaint_about("serve"), {"--model-path is required", "serve --help"}));
    EXPECT_TRUE(mentions(complaint_about("eval compare a"), {"candidate is required"}));
    EXPECT_TRUE(mentions(complaint_about("chat --model m --seed"), {"--seed needs a value"}));
    EXPECT_TRUE(mentions(complaint_about("chat folder"), {"'folder' is neither a flag"}));
    EXPECT_TRUE(mentions(complaint_about("serve --model m --threads two"), {"--threads", "'two'"}));
}

TEST(Arguments, AFileMayHaveTheNameOfACommand) {
    const Ending ending = run({"cost", "serve"});
    EXPECT_EQ(ending.status, 1);
    EXPECT_TRUE(mentions(ending.err, {"error: serve: "}));
}

TEST(Arguments, FilesMayStandOnBothSidesOfTwoDashes) {
    const Ending ending = run({"cost", "missing", "--", "-other"});
    EXPECT_EQ(ending.status, 1);
    EXPECT_TRUE(mentions(ending.err, {"error: missing: "}));
}

TEST(Arguments, AKeyIsNeverRepeated) {
    for (const char* line : {"bench --apikey=secret", "bench --apikey secret", "bench secret"}) {
        EXPECT_FALSE(mentions(complaint_about(line), {"secret"}));
    }
}

TEST(Arguments, APrintedOneReachesAShellUnchanged) {
    for (const char* word : {"", "~", "{a,b}", "two\nlines", "it's $HOME"}) {
        EXPECT_EQ(split_as_a_shell(for_shell(word)), Words{word});
    }
    EXPECT_EQ(for_shell("--model-path=org/name"), "--model-path=org/name");
}

TEST(Results, ThatCannotBeWrittenAreAFailure) {
    Program cost({"cost", "--tokens-per-second", "1", "--gpus", "1", "--hardware", "b200"}, "",
                 {"/bin/sh", "-c", R"(exec "$0" "$@" >/dev/full)"});
    const Ending ending = cost.wait();
    EXPECT_EQ(ending.status, 1);
    EXPECT_TRUE(mentions(ending.err, {"standard output"}));
}

TEST(Revision, ReachesTheHubFromEveryCommandThatTakesAModel) {
    const std::vector<std::vector<std::string>> commands = {
        {"serve", "--port", "0"},
        {"generate", "--prompt", "a"},
        {"chat"},
        {"inspect"},
        {"profile"},
        {"tune"},
        {"plan", "--hardware", "mi355x"},
        {"eval", "recall"},
        {"eval", "kl", "--baseline", kGlm, "--text", "LICENSE"},
    };
    for (std::vector<std::string> command : commands) {
        command.insert(command.end(), {"--model-path", "org/model", "--revision", "v2"});
        EXPECT_TRUE(mentions(run(command).err, {"no complete copy of the revision v2"}))
            << command[0];
    }
}

}  // namespace
}  // namespace halfbyte
