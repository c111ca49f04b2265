#include "checkpoint/hub/hub.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "checkpoint/file_names.h"
#include "checkpoint/mock_hub.h"
#include "model/config.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

const std::string kIndex = "model.safetensors.index.json";
const std::string kShard = "one.safetensors";

std::string index_of(const std::string& first, const std::string& second) {
    return fmt::format(R"({{"weight_map":{{"a":"{0}","b":"{1}","c":"{0}"}}}})", first, second);
}

class Hub : public testing::Test {
protected:
    Hub() {
        set("no_proxy", "*");
        for (int i = 0; i < 1000; ++i) {
            weights += fmt::format("{:09} ", i);
        }
        hub.files = {{"config.json", "{}"},
                     {"tokenizer.json", "[1]"},
                     {"chat_template.jinja", "template"},
                     {"additional_chat_templates/tool_use.jinja", "template"},
                     {"tokenizer_config.json", ""},
                     {kIndex, index_of(kShard, "sub/two.safetensors")},
                     {kShard, weights},
                     {"sub/two.safetensors", "more weights"}};
    }

    ~Hub() override {
        for (const auto& [name, value] : saved_variables) {
            value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
        }
    }

    /// Until the test ends. An empty value removes the variable.
    void set(const char* name, const std::string& value) {
        const char* old = std::getenv(name);
        saved_variables.emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
        value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
    }

    fs::path resolve() const { return resolve_model("org/model", options); }

    testing::AssertionResult is_refused(std::initializer_list<std::string_view> parts) const {
        return fails_with([&] { resolve(); }, parts);
    }

    void answer_everything_with(const MockResponse& fixed) {
        hub.tamper = [fixed](const MockRequest&, MockResponse& response) { response = fixed; };
    }

    void tamper_with_shard(const std::function<void(MockResponse&)>& change) {
        hub.tamper = [change](const MockRequest& request, MockResponse& response) {
            if (request.path == "/" + kShard) {
                change(response);
            }
        };
    }

    /// The Range header of each request for the shard since the last call.
    std::vector<std::string> shard_ranges() {
        std::vector<std::string> ranges;
        for (const MockRequest& request : hub.storage.take_requests()) {
            if (request.path == "/" + kShard) {
                ranges.push_back(request.header("Range"));
            }
        }
        return ranges;
    }

    fs::path shard_blob() const {
        return cache / "models--org--model/blobs" / MockHub::etag_of(weights);
    }

    std::map<std::string, std::optional<std::string>> saved_variables;
    std::string weights;
    TempFolder cache;
    MockHub hub;
    HubOptions options{.cache = cache.path(),
                       .endpoint = hub.api.url(),
                       .attempts = 3,
                       .retry_delay = std::chrono::milliseconds(0)};
};

using Ranges = std::vector<std::string>;

TEST_F(Hub, TellsFoldersFromIdsWithoutAskingTheHub) {
    EXPECT_EQ(resolve_model(cache.path(), options), cache.path());
    EXPECT_TRUE(fails_with([&] { resolve_model(cache.write("f", ""), options); }, {"is a file"}));
    for (const char* path : {"/absent", "./absent", "../absent/a", "~/a", "a/b/c", "a/", "a--b"}) {
        EXPECT_TRUE(fails_with([&] { resolve_model(path, options); }, {path, "No such file"}));
    }
    EXPECT_TRUE(hub.api.take_requests().empty());
}

TEST_F(Hub, RefusesAnUnsupportedModelBeforeFetchingItsWeights) {
    options.check_config = [](const fs::path& file) {
        fail("cannot run {}", read_text_file(file));
    };
    EXPECT_TRUE(is_refused({"org/model", "cannot run {}"}));
    EXPECT_TRUE(shard_ranges().empty());
}

TEST_F(Hub, NamesAnUnknownArchitectureBeforeAnyOtherFault) {
    options.check_config = read_model_config;
    hub.files = {{"config.json", R"({"model_type": "mamba"})"}, {"pytorch_model.bin", "p"}};
    const std::string message = error_of([&] { resolve(); });
    EXPECT_TRUE(message.starts_with(
        R"(org/model: config.json: model_type is "mamba", an unknown architecture)"))
        << message;
    EXPECT_TRUE(mentions(message, {"glm_moe_dsa", "granitemoe"}));
}

TEST_F(Hub, DoesNotFallBackOnACopyThatItCannotRun) {
    resolve();
    options.check_config = read_model_config;
    EXPECT_TRUE(is_refused({"org/model: config.json: model_type", "unknown architecture"}));
}

TEST_F(Hub, TakesTiktokenModelForATokenizer) {
    hub.files.erase("tokenizer.json");
    hub.files["tiktoken.model"] = "ranks";
    const fs::path snapshot = resolve();
    EXPECT_EQ(read_file(snapshot / "tiktoken.model"), "ranks");
    EXPECT_TRUE(is_side_file("tiktoken.model"));

    options.offline = true;
    EXPECT_EQ(resolve(), snapshot);
    fs::remove(snapshot / "tiktoken.model");
    EXPECT_TRUE(is_refused({"no complete copy"}));
}

TEST_F(Hub, CanLeaveTheWeightsOut) {
    options.with_weights = false;
    EXPECT_TRUE(fs::exists(resolve() / "tokenizer.json"));
    EXPECT_TRUE(shard_ranges().empty());
}

TEST_F(Hub, DownloadsOnlyWhatIsNeededIntoTheStandardLayout) {
    const auto needed = hub.files;
    hub.files.insert({{"README.md", "r"}, {"pytorch_model.bin", "p"}, {"other.safetensors", "o"}});
    const fs::path snapshot = resolve();

    EXPECT_EQ(snapshot, cache / "models--org--model/snapshots" / hub.commit);
    EXPECT_EQ(read_text_file(cache / "models--org--model/refs/main"), hub.commit);
    EXPECT_EQ(fs::read_symlink(snapshot / kShard), "../../blobs/" + MockHub::etag_of(weights));

    std::map<std::string, std::string> found;
    for (const auto& entry : fs::recursive_directory_iterator(snapshot)) {
        if (entry.is_symlink()) {
            found[entry.path().lexically_relative(snapshot)] = read_text_file(entry.path());
        }
    }
    EXPECT_EQ(found, needed);
}

TEST_F(Hub, AlwaysBringsTheLicenceAndOnRequestAllThatAQuantizedCopyTakes) {
    const std::vector<std::string> licences = {"LICENSE", "Licence.md", "MODEL_LICENSE", "NOTICE"};
    for (const std::string& name : licences) {
        hub.files[name] = "terms";
    }
    hub.files.insert({{"merges.txt", "m"}, {"README.md", "r"}, {"onnx/vocab.json", "v"}});

    const fs::path snapshot = resolve();
    for (const std::string& name : licences) {
        EXPECT_TRUE(fs::exists(snapshot / name)) << name;
    }
    EXPECT_FALSE(fs::exists(snapshot / "merges.txt"));

    options.with_side_files = true;
    hub.tamper = [](const MockRequest& request, MockResponse& response) {
        response.status = request.path.ends_with("merges.txt") ? 500 : response.status;
    };
    EXPECT_TRUE(is_refused({"merges.txt", "500"}));

    hub.tamper = [](const MockRequest&, MockResponse&) {};
    EXPECT_TRUE(fs::exists(resolve() / "merges.txt"));
    EXPECT_FALSE(fs::exists(snapshot / "README.md") || fs::exists(snapshot / "onnx"));
}

TEST_F(Hub, KeepsEachRevisionApart) {
    const fs::path main = resolve();

    options.revision = "refs/pr/7";
    EXPECT_TRUE(is_refused({"no branch, tag or commit \"refs/pr/7\"", "--revision"}));
    hub.revision = "refs%2Fpr%2F7";
    hub.commit = std::string(40, 'b');
    hub.files[kShard] = "proposed weights";
    const fs::path proposed = resolve();
    EXPECT_EQ(read_text_file(proposed / kShard), "proposed weights");
    EXPECT_EQ(read_text_file(cache / "models--org--model/refs/refs/pr/7"), hub.commit);

    options.offline = true;
    for (const auto& [revision, snapshot] : std::map<std::string, fs::path>{
             {"main", main}, {"refs/pr/7", proposed}, {hub.commit, proposed}}) {
        options.revision = revision;
        EXPECT_EQ(resolve(), snapshot) << revision;
    }
    options.revision = "v2";
    EXPECT_TRUE(is_refused({"no complete copy", "v2"}));
}

TEST_F(Hub, RefusesARevisionOfAFolderOrOneThatIsNoName) {
    options.revision = "v2";
    EXPECT_TRUE(fails_with([&] { resolve_model(cache.path(), options); }, {"only a hub id"}));

    for (const char* revision : {"", "..", "../up", "/absolute", "a//b", "a/"}) {
        options.revision = revision;
        EXPECT_TRUE(is_refused({"--revision", "is not the name"})) << revision;
    }
    EXPECT_TRUE(hub.api.take_requests().empty());
}

TEST_F(Hub, PrefersASingleFileOfWeightsToShards) {
    hub.files["model.safetensors"] = weights;
    EXPECT_EQ(read_text_file(resolve() / "model.safetensors"), weights);
    EXPECT_EQ(shard_ranges(), Ranges{});
}

TEST_F(Hub, AsksOnceForAModelThatIsUpToDate) {
    const fs::path snapshot = resolve();
    hub.api.take_requests();
    EXPECT_EQ(resolve(), snapshot);
    EXPECT_EQ(hub.api.take_requests().size(), 1U);
}

TEST_F(Hub, ANewCommitReusesUnchangedBlobs) {
    resolve();
    hub.commit = std::string(40, 'b');
    hub.files["config.json"] = "{ }";
    const fs::path snapshot = resolve();

    EXPECT_EQ(snapshot.filename(), hub.commit);
    EXPECT_EQ(read_text_file(snapshot / "config.json"), "{ }");
    EXPECT_EQ(read_text_file(snapshot / kShard), weights);
    EXPECT_EQ(shard_ranges().size(), 1U);
}

TEST_F(Hub, ReplacesADeletedBlob) {
    resolve();
    fs::remove(shard_blob());
    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
}

TEST_F(Hub, ResumesForAsLongAsEachAttemptBringsSomething) {
    tamper_with_shard([](MockResponse& response) { response.cut_after = 2500; });
    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
    EXPECT_EQ(shard_ranges(), (Ranges{"", "bytes=2500-", "bytes=5000-", "bytes=7500-"}));
}

TEST_F(Hub, ResumesWhatAnEarlierRunLeft) {
    options.attempts = 1;
    tamper_with_shard([](MockResponse& response) { response.cut_after = 6000; });
    EXPECT_TRUE(is_refused({"org/model", "connection"}));
    EXPECT_FALSE(fs::exists(shard_blob()));

    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
    EXPECT_EQ(shard_ranges(), (Ranges{"", "bytes=6000-"}));
}

TEST_F(Hub, StartsAgainIfTheServerCannotResume) {
    cache.write(shard_blob().concat(".incomplete"), weights.substr(0, 10));
    tamper_with_shard([&](MockResponse& response) { response = {.body = weights}; });
    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
}

TEST_F(Hub, DiscardsAPartialFileThatIsTooLong) {
    cache.write(shard_blob().concat(".incomplete"), "x" + weights);
    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
}

TEST_F(Hub, GivesUpOnAServerThatNeverGetsFurther) {
    tamper_with_shard(
        [&](MockResponse& response) { response = {.body = weights, .cut_after = 9}; });
    EXPECT_TRUE(is_refused({"connection"}));
    EXPECT_EQ(shard_ranges().size(), 3U);
}

TEST_F(Hub, KeepsNothingOfAnAnswerOfTheWrongSize) {
    tamper_with_shard([](MockResponse& response) { response.body = "Please log in"; });
    EXPECT_TRUE(is_refused({kShard, "should have 10000 bytes", "13"}));

    tamper_with_shard([](MockResponse&) {});
    EXPECT_EQ(read_text_file(resolve() / kShard), weights);
}

TEST_F(Hub, RetriesABusyHubButNotARefusal) {
    for (const auto& [status, requests] : {std::pair{503, 3U}, {429, 3U}, {403, 1U}}) {
        answer_everything_with({.status = status});
        EXPECT_TRUE(is_refused({fmt::format("HTTP {}", status)}));
        EXPECT_EQ(hub.api.take_requests().size(), requests);
    }
}

TEST_F(Hub, WaitsUntilASpentQuotaIsRenewed) {
    using Clock = std::chrono::steady_clock;
    std::optional<Clock::time_point> renewal;
    tamper_with_shard([&](MockResponse& response) {
        renewal = renewal.value_or(Clock::now() + std::chrono::milliseconds(1500));
        if (Clock::now() < *renewal) {
            response = {.status = 429,
                        .headers = {{"RateLimit", R"("api";r=9;t=5, "resolvers"; r=0; t=1)"}}};
        }
    });

    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(resolve());
    EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"429", "again in 2 s"}));
    EXPECT_EQ(shard_ranges().size(), 2U);
}

TEST_F(Hub, ChecksFreeSpaceBeforeDownloadingWeights) {
    hub.tamper = [](const MockRequest& request, MockResponse& response) {
        if (request.path.ends_with(kShard)) {
            response.headers["X-Linked-Size"] = "250000000000000";
        }
    };
    EXPECT_TRUE(is_refused({"needs 250.0 TB", "free"}));
    EXPECT_TRUE(hub.storage.take_requests().empty());
}

TEST_F(Hub, DownloadsAFileOnceForSeveralCallers) {
    {
        std::vector<std::jthread> callers(4);
        for (std::jthread& caller : callers) {
            caller = std::jthread([&] { EXPECT_EQ(read_text_file(resolve() / kShard), weights); });
        }
    }
    EXPECT_EQ(shard_ranges().size(), 1U);
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
    options.token = "hf_secret";
    resolve();
    const auto to_storage = hub.storage.take_requests();
    EXPECT_EQ(to_storage.size(), 2U);
    for (const MockRequest& request : to_storage) {
        EXPECT_EQ(request.header("Authorization"), "");
    }
    for (const MockRequest& request : hub.api.take_requests()) {
        EXPECT_EQ(request.header("Authorization"), "Bearer hf_secret");
    }
}

TEST_F(Hub, GoesThroughAProxy) {
    MockServer proxy([](const MockRequest&) { return MockResponse{.status = 403}; });
    set("no_proxy", "");
    set("NO_PROXY", "");
    set("http_proxy", proxy.url());
    EXPECT_TRUE(is_refused({"403"}));
    EXPECT_TRUE(proxy.take_requests().at(0).path.starts_with(hub.api.url()));
}

TEST_F(Hub, FallsBackOnACompleteCopyAndSaysSo) {
    const fs::path snapshot = resolve();
    hub.api.take_requests();
    answer_everything_with({.body = "{}", .cut_after = 0});

    testing::internal::CaptureStderr();
    EXPECT_EQ(resolve(), snapshot);
    EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"cached copy", "connection"}));
    EXPECT_EQ(hub.api.take_requests().size(), 1U);

    fs::remove(shard_blob());
    EXPECT_TRUE(is_refused({"connection"}));
}

TEST_F(Hub, KeepsTheOlderCopyIfAnUpdateFails) {
    const fs::path older = resolve();
    hub.commit = std::string(40, 'b');
    hub.files[kShard] = "new weights";
    tamper_with_shard([](MockResponse& response) { response = {.status = 500}; });
    EXPECT_EQ(resolve(), older);
}

TEST_F(Hub, OfflineUsesOnlyACompleteCopy) {
    const fs::path snapshot = resolve();
    hub.api.take_requests();
    options.offline = true;
    EXPECT_EQ(resolve(), snapshot);

    fs::remove(snapshot / "sub/two.safetensors");
    EXPECT_TRUE(is_refused({"HF_HUB_OFFLINE", "no complete copy"}));
    EXPECT_TRUE(hub.api.take_requests().empty());
}

TEST_F(Hub, ExplainsRefusals) {
    answer_everything_with({.status = 401});
    EXPECT_TRUE(is_refused({"org/model", "not a folder", "no such model", "set HF_TOKEN"}));
    answer_everything_with({.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}});
    EXPECT_TRUE(is_refused({"gated", "huggingface.co/org/model", "set HF_TOKEN"}));

    options.token = "hf_secret";
    answer_everything_with({.status = 404});
    EXPECT_TRUE(is_refused({"no such model", "404", "your token"}));
    answer_everything_with({.body = "<html>"});
    EXPECT_TRUE(is_refused({"not a list of files"}));
    answer_everything_with({.status = 302, .headers = {{"Location", "/again"}}});
    EXPECT_TRUE(is_refused({"redirects more than"}));

    options.token = "two\nlines";
    EXPECT_TRUE(is_refused({"characters that no token has"}));
}

TEST_F(Hub, RefusesAModelThatLacksWhatWeNeed) {
    hub.files.erase(kShard);
    EXPECT_TRUE(is_refused({kShard, "the hub does not have"}));
    hub.files.erase("tokenizer.json");
    EXPECT_TRUE(is_refused({"has no tokenizer.json or tiktoken.model"}));
    hub.files.erase(kIndex);
    EXPECT_TRUE(is_refused({"no safetensors"}));
    EXPECT_TRUE(hub.storage.take_requests().empty());
}

TEST_F(Hub, LetsNoNameLeaveItsFolder) {
    for (const std::string& name : {std::string("../up.safetensors"), std::string("run.py"),
                                    (cache / "absolute.safetensors").string()}) {
        hub.commit = MockHub::etag_of(name);
        hub.files[kIndex] = index_of(kShard, name);
        hub.files[name] = "bytes";
        EXPECT_TRUE(is_refused({name, "the model's folder"}));
    }
    hub.commit = std::string(40, 'b');
    hub.tamper = [](const MockRequest&, MockResponse& response) {
        response.headers["ETag"] = "../up";
    };
    EXPECT_TRUE(is_refused({"no valid hash"}));
    hub.commit = "../up";
    EXPECT_TRUE(is_refused({"not a hash"}));

    answer_everything_with(
        {.status = 302, .headers = {{"Location", "file://" + cache.path().string()}}});
    EXPECT_TRUE(is_refused({"not an http or https URL"}));
}

TEST_F(Hub, ReadsItsOptionsFromTheEnvironment) {
    for (const char* name :
         {"XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
          "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
        set(name, "");
    }
    set("HOME", cache.path());
    EXPECT_EQ(HubOptions::from_environment().cache, cache / ".cache/huggingface/hub");
    set("XDG_CACHE_HOME", cache / "xdg");
    EXPECT_EQ(HubOptions::from_environment().cache, cache / "xdg/huggingface/hub");
    set("HF_HOME", "~/hf");
    EXPECT_EQ(HubOptions::from_environment().cache, cache / "hf/hub");
    set("HF_HUB_CACHE", cache / "own");
    EXPECT_EQ(HubOptions::from_environment().cache, cache / "own");

    cache.write("hf/token", "from_file\r\n");
    EXPECT_EQ(HubOptions::from_environment().token, "from_file");
    set("HF_TOKEN", "from_variable");
    set("HF_ENDPOINT", hub.api.url() + "/");
    set("HF_HUB_OFFLINE", "True");
    set("SSL_CERT_FILE", "ca.pem");
    set("HF_HUB_DOWNLOAD_TIMEOUT", "77");
    const HubOptions read = HubOptions::from_environment();
    EXPECT_EQ(read.token, "from_variable");
    EXPECT_EQ(read.endpoint, hub.api.url());
    EXPECT_TRUE(read.offline);
    EXPECT_EQ(read.ca_file, "ca.pem");
    EXPECT_EQ(read.download_timeout.count(), 77);

    set("HF_HUB_DOWNLOAD_TIMEOUT", "soon");
    EXPECT_TRUE(fails_with(HubOptions::from_environment, {"HF_HUB_DOWNLOAD_TIMEOUT", "soon"}));
}

}  // namespace
}  // namespace halfbyte
