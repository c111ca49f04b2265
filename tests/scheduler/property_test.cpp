// Random workloads against a fake model. Whatever the scheduler does, each request must get the
// answer it would get alone, every plan must keep the limits and share its chunk equally, and
// every page must come back. Half of the tests add windows, states and a host tier.

#include <deque>
#include <map>

#include "scheduler/dice.h"
#include "scheduler/fake_constraint.h"
#include "scheduler/fake_model.h"

namespace halfbyte {
namespace {

constexpr int kWorkloads = 400;
constexpr int kWorkloadsWithGroups = 80;
constexpr int kRequests = 24;
constexpr int kMostTurns = 10'000;

/// How often the hard cases came up.
struct Coverage {
    std::int64_t preemptions = 0;
    int cache_hits = 0;
    int pending_rows = 0;
    int unsure_places = 0;
    int late_masks = 0;
    int missed_masks = 0;
    int shared_chunks = 0;
    int replays = 0;
    int late_mtp_entries = 0;
    DraftCounts drafts;
    std::map<Finish, int> finishes;

    int resumed_states = 0;
    int unsure_snapshots = 0;  // that the state may not reach
    int full_rings = 0;        // runs with as many unsettled rows as there can be
    int restored_pages = 0;
    int restored_points = 0;  // pages of them
};

int random_divisor(int number, Dice& dice) {
    int divisor = dice.between(1, number);
    while (number % divisor != 0) {
        ++divisor;
    }
    return divisor;
}

SchedulerOptions with_groups(SchedulerOptions options, int depth, Dice& dice) {
    options.page_size = dice.one_in(2) ? options.page_size : 2 * dice.between(1, 3);
    options.pages = std::min(options.pages, std::max(2, 64 / options.page_size));
    options.patches_page_tables = !dice.one_in(3);
    options.speculation.depth = options.speculation.method == DraftMethod::none
                                    ? 0
                                    : dice.between(1, options.speculation.depth);

    CacheGroups& groups = options.groups;
    groups.has_states = !dice.one_in(3);
    groups.windows.resize(dice.between(0, 3));
    for (WindowGroup& window : groups.windows) {
        window.lifetime.reach = dice.between(0, 9);
        window.lifetime.period = dice.one_in(2) ? 1 : random_divisor(options.page_size, dice);
        window.page_size = random_divisor(options.page_size, dice);
    }
    groups.resume_points = dice.between(0, dice.one_in(2) ? 3 : 20);
    if (dice.one_in(2)) {
        options.host_pages = dice.between(1, dice.one_in(3) ? 4 : 60);
        groups.host_resume_points = dice.between(0, dice.one_in(3) ? 2 : 20);
    }
    return with_window_pages(options, depth);
}

/// Keeps the page tables of the request slots, as a device does, to make patched plans whole.
class KeptTables {
public:
    void complete(PlanEntry& entry) {
        const std::size_t pages = entry.kept_pages + entry.pages.size();
        entry.pages = patch(entry.request_slot, 0, entry.kept_pages, entry.pages);
        entry.pages.resize(pages);
        for (int group = 0; WindowPatch& window : entry.windows) {
            window = {0, patch(entry.request_slot, ++group, window.first, window.pages)};
        }
    }

private:
    std::vector<PageId> patch(int request_slot, int group, int first,
                              const std::vector<PageId>& pages) {
        std::vector<PageId>& table = tables_[{request_slot, group}];
        table.resize(std::max(table.size(), first + pages.size()), PageId{-1});
        std::ranges::copy(pages, table.begin() + first);
        return table;
    }

    std::map<std::pair<int, int>, std::vector<PageId>> tables_;
};

bool begins(const std::vector<ScoredToken>& whole, const std::vector<ScoredToken>& part) {
    return part.size() <= whole.size() && std::equal(part.begin(), part.end(), whole.begin());
}

class Workload {
public:
    Workload(int seed, int depth, DraftMethod method, bool has_groups, Coverage& coverage)
        : dice_(seed),
          depth_(depth),
          options_(random_options(method, has_groups)),
          tenants_(dice_.between(1, 4)),
          scheduler_(options_),
          model_(options_, depth > 1),
          coverage_(coverage) {}

    void run() {
        for (int turn = 0; std::ssize(clients_) < kRequests || open() > 0 || !in_flight_.empty();
             ++turn) {
            ASSERT_LT(turn, kMostTurns) << "the workload does not end";
            act_as_clients();
            make_some_masks();
            const bool planned = plan();
            ASSERT_TRUE(open() == 0 || !in_flight_.empty() || !mask_jobs_.empty())
                << "open requests get no step";
            if (!in_flight_.empty() && (!planned || std::ssize(in_flight_) == depth_)) {
                act_as_clients();
                commit();
            }
        }
        check_answers();
        check_that_every_page_came_back();
        coverage_.preemptions += scheduler_.stats().preemptions;
        coverage_.drafts += scheduler_.stats().drafts;
    }

private:
    struct Client {
        Request request;
        Answer answer;
        bool cancelled = false;
        bool spoiled = false;
    };

    SchedulerOptions random_options(DraftMethod method, bool has_groups) {
        const SchedulerOptions options = {
            .page_size = dice_.one_in(4) ? dice_.between(1, dice_.one_in(8) ? 32 : 5) : 2,
            .pages = dice_.between(2, 24),
            .max_running = dice_.between(1, 6),
            .chunk_size = dice_.between(1, 12),
            .prefix_cache = !dice_.one_in(4),
            .speculation = {.method = method,
                            .depth = dice_.between(1, kMaxDrafts),
                            .automatic = dice_.one_in(3),
                            .rows = dice_.between(1, 16)}};
        return has_groups ? with_groups(options, depth_, dice_) : options;
    }

    int open() const { return scheduler_.stats().running + scheduler_.stats().queued; }
    int pool_tokens() const { return options_.pages * options_.page_size; }

    std::pair<const RequestId, Client>& any_client() {
        return *std::next(clients_.begin(), dice_.between(0, std::ssize(clients_) - 1));
    }

    /// Often a repeat, a branch or a follow-up of an earlier conversation.
    std::vector<TokenId> random_prompt() {
        std::vector<TokenId> prompt;
        if (!clients_.empty() && !dice_.one_in(3)) {
            const Request& earlier = any_client().second.request;
            prompt = earlier.prompt;
            if (dice_.one_in(2)) {
                return prompt;
            }
            for (const ScoredToken& token : FakeModel::solo(earlier).tokens) {
                prompt.push_back(token.id);
            }
        }
        const int length = dice_.between(1, pool_tokens() / (dice_.one_in(4) ? 1 : 2));
        prompt.resize(std::min<std::size_t>(prompt.size(), dice_.between(0, length)));
        while (std::ssize(prompt) < length) {
            prompt.push_back(dice_.between(0, FakeModel::kVocabSize - 1));
        }
        return prompt;
    }

    Request random_request() {
        Request request{.prompt = random_prompt(), .score_prompt = dice_.one_in(4)};
        request.tenant = std::to_string(dice_.between(1, tenants_));
        request.choices = dice_.one_in(5) ? dice_.between(2, 3) : 1;
        request.sampling.choice = dice_.between(0, 1);
        request.max_new_tokens = dice_.between(0, pool_tokens() - std::ssize(request.prompt));
        if (dice_.one_in(3)) {
            request.stop_tokens = {0};
        }
        if (dice_.one_in(3)) {
            request.constraint = std::make_shared<FakeConstraint>(FakeModel::kVocabSize);
        }
        return request;
    }

    void act_as_clients() {
        while (std::ssize(clients_) < kRequests && dice_.one_in(open() < 3 ? 2 : 6)) {
            Request request = random_request();
            const RequestId first = scheduler_.submit(request, dice_.between(0, 4));
            for (int choice = 0; choice < request.choices; ++choice) {
                ASSERT_TRUE(clients_.emplace(id_of_choice(first, choice), Client{request}).second);
                ++request.sampling.choice;
                request.score_prompt = false;
            }
        }
        if (!clients_.empty() && dice_.one_in(20)) {
            auto& [request, client] = any_client();
            const std::optional<Update> last = scheduler_.cancel(request);
            ASSERT_NE(last.has_value(), client.answer.finish.has_value());
            if (last) {
                client.cancelled = true;
                receive(*last);
            }
        }
        if (!clients_.empty() && dice_.one_in(40)) {
            auto& [request, client] = any_client();
            client.spoiled = true;
            model_.spoil(request);
        }
    }

    /// The others are late.
    void make_some_masks() {
        for (MaskJob& job : scheduler_.take_mask_jobs()) {
            ASSERT_TRUE(mask_jobs_.emplace(job.request, std::move(job)).second);
        }
        std::erase_if(mask_jobs_, [&](const auto& entry) {
            const auto& [request, job] = entry;
            EXPECT_EQ(job.ended.stop_requested(), clients_.at(request).answer.finish.has_value());
            if (dice_.one_in(3)) {
                decoding_.erase(request);
                return false;
            }
            EXPECT_FALSE(scheduler_.give_masks(job.run()));
            return true;
        });
    }

    bool plan() {
        const std::int64_t preemptions = scheduler_.stats().preemptions;
        std::optional<StepPlan> plan = scheduler_.plan();
        if (!plan) {
            decoding_.clear();
            return false;
        }
        if (options_.patches_page_tables) {
            for (PlanEntry& entry : plan->entries) {
                tables_.complete(entry);
            }
        }
        count_hard_resumes(*plan);
        check_limits(*plan);
        check_shares(*plan);
        for (const PlanEntry& entry : plan->entries) {
            check_writes(entry, *plan);
            for (const StepPlan& earlier : in_flight_) {
                check_writes(entry, earlier);
            }
            coverage_.pending_rows += entry.tokens.back() == kPendingToken ? 1 : 0;
            coverage_.unsure_places += entry.slack > 0 ? 1 : 0;
            coverage_.late_masks += entry.awaits_masks ? 1 : 0;
            coverage_.replays += entry.replays ? 1 : 0;
            coverage_.late_mtp_entries += entry.mtp_entries > std::ssize(entry.tokens) ? 1 : 0;
            decoding_.erase(entry.request);
        }
        if (depth_ == 1) {
            EXPECT_LE(std::ssize(decoding_), scheduler_.stats().preemptions - preemptions)
                << "a sequence that lacks one token got no row";
        }
        decoding_.clear();
        in_flight_.push_back(std::move(*plan));
        return true;
    }

    void count_hard_resumes(const StepPlan& plan) {
        for (const PageMove& move : plan.moves) {
            (move.group == 0 ? coverage_.restored_pages : coverage_.restored_points) +=
                move.to_host ? 0 : 1;
        }
        for (const PlanEntry& entry : plan.entries) {
            const int settled = entry.start + entry.state.settled;
            coverage_.resumed_states += entry.state.source ? 1 : 0;
            for (const StatePlan::Snapshot& snapshot : entry.state.snapshots) {
                coverage_.unsure_snapshots += snapshot.position > settled ? 1 : 0;
            }
            if (options_.groups.has_states &&
                entry.end() - settled == unsettled_rows(options_.speculation, depth_ > 1)) {
                ++coverage_.full_rings;
            }
        }
    }

    void take_late_masks() {
        make_some_masks();
        for (const PlanEntry& entry : in_flight_.front().entries) {
            coverage_.missed_masks += mask_jobs_.contains(entry.request) ? 1 : 0;
        }
        late_masks_ = scheduler_.late_masks();
    }

    void commit() {
        if (!late_masks_) {
            take_late_masks();
        }
        const StepOutput output =
            model_.run(in_flight_.front(), *std::exchange(late_masks_, std::nullopt));
        for (const Update& update : scheduler_.commit(output)) {
            receive(update);
        }
        in_flight_.pop_front();

        // The engine gives a step its masks before it plans the next.
        if (!in_flight_.empty() && dice_.one_in(2)) {
            take_late_masks();
        }
    }

    void receive(const Update& update) {
        Client& client = clients_.at(update.request);
        client.answer.add(update);
        const bool may_hit =
            (options_.prefix_cache || client.request.choices > 1) && !client.request.score_prompt;
        EXPECT_LT(update.cached_tokens, may_hit ? std::ssize(client.request.prompt) : 1);

        if (update.finish) {
            decoding_.erase(update.request);
            ++coverage_.finishes[*update.finish];
            coverage_.cache_hits += update.cached_tokens > 0 ? 1 : 0;
        } else if (!update.tokens.empty()) {
            decoding_.insert(update.request);
        }
    }

    bool is_whole(const PlanEntry& entry) const {
        const bool only_reads = clients_.at(entry.request).request.max_new_tokens == 0;
        return only_reads ? entry.end() == entry.prompt_length : entry.samples;
    }

    /// One whose mask is late must stop a row short.
    bool is_cut(const PlanEntry& entry) const {
        const int known =
            entry.prompt_length + std::ssize(clients_.at(entry.request).answer.tokens);
        return !is_whole(entry) &&
               !(mask_jobs_.contains(entry.request) && entry.end() == known - 1);
    }

    int rows_of_chunk(const PlanEntry& entry) const {
        const int rows = static_cast<int>(entry.tokens.size()) - entry.drafts;
        return is_whole(entry) && rows == 1 ? 0 : rows;
    }

    void check_shares(const StepPlan& plan) {
        std::map<std::string, int> rows;
        for (const PlanEntry& entry : plan.entries) {
            rows[clients_.at(entry.request).request.tenant] += rows_of_chunk(entry);
        }
        for (const PlanEntry& entry : plan.entries) {
            const std::string& own = clients_.at(entry.request).request.tenant;
            for (const auto& [other, theirs] : rows) {
                if (is_cut(entry) && other != own && theirs > 0) {
                    EXPECT_GE(rows[own], theirs - 1) << "it wanted more, and got less than another";
                    ++coverage_.shared_chunks;
                }
            }
        }
    }

    void check_limits(const StepPlan& plan) const {
        std::set<int> request_slots;
        int chunk = 0;
        int drafts = 0;
        bool cut = false;
        for (const PlanEntry& entry : plan.entries) {
            const int rows = static_cast<int>(entry.tokens.size()) - entry.drafts;
            const int reach = entry.end() + entry.slack + entry.next_drafts;
            drafts += entry.drafts;
            EXPECT_GT(rows, 0);
            EXPECT_TRUE(request_slots.insert(entry.request_slot).second);
            EXPECT_LT(entry.request_slot, options_.max_running);
            EXPECT_EQ(entry.pages.size(), (reach - 1) / options_.page_size + 1);
            EXPECT_LE(reach,
                      entry.prompt_length + clients_.at(entry.request).request.max_new_tokens);
            EXPECT_FALSE(clients_.at(entry.request).answer.finish);

            chunk += rows_of_chunk(entry);
            cut = cut || is_cut(entry);
        }
        EXPECT_LE(drafts, options_.speculation.rows);
        EXPECT_LE(chunk, options_.chunk_size);
        EXPECT_TRUE(!cut || chunk == options_.chunk_size) << "a prompt was cut with rows to spare";
    }

    /// No other request of a step in flight may be using a page that this entry writes.
    void check_writes(const PlanEntry& entry, const StepPlan& plan) const {
        const int first =
            std::min(entry.start + (entry.replays ? 1 : 0), entry.end() - entry.mtp_entries);
        const auto written = std::span(entry.pages).subspan(first / options_.page_size);
        for (const PlanEntry& other : plan.entries) {
            if (other.request != entry.request) {
                EXPECT_TRUE(std::ranges::find_first_of(written, other.pages) == written.end());
            }
        }
    }

    void check_answers() const {
        for (const auto& [request, client] : clients_) {
            const Answer& answer = client.answer;
            const Answer right = FakeModel::solo(client.request);
            if (client.cancelled || (client.spoiled && answer.finish == Finish::error)) {
                EXPECT_EQ(answer.finish, client.cancelled ? Finish::cancelled : Finish::error);
                EXPECT_TRUE(begins(right.prompt_scores, answer.prompt_scores));
                EXPECT_TRUE(begins(right.tokens, answer.tokens));
            } else {
                EXPECT_TRUE(answer == right) << "request " << static_cast<int>(request);
            }
        }
    }

    /// The count could lie, so a prompt as large as the pool proves it.
    void check_that_every_page_came_back() {
        EXPECT_EQ(scheduler_.stats().used_pages, 0);
        EXPECT_TRUE(options_.prefix_cache || scheduler_.stats().cached_pages == 0);

        const Request whole{.prompt = std::vector<TokenId>(pool_tokens(), FakeModel::kVocabSize)};
        const RequestId request = scheduler_.submit(whole);
        clients_.emplace(request, Client{whole});
        while (plan()) {
            commit();
        }
        EXPECT_EQ(clients_.at(request).answer.finish, Finish::length);

        scheduler_.flush_cache();
        EXPECT_EQ(scheduler_.stats().window_pages, 0);
        EXPECT_EQ(scheduler_.stats().snapshots, 0);
    }

    Dice dice_;
    int depth_;
    SchedulerOptions options_;
    int tenants_;
    Scheduler scheduler_;
    FakeModel model_;
    Coverage& coverage_;

    std::map<RequestId, Client> clients_;
    KeptTables tables_;
    std::deque<StepPlan> in_flight_;
    std::optional<LateMasks> late_masks_;  // of the oldest of those
    std::map<RequestId, MaskJob> mask_jobs_;
    std::set<RequestId> decoding_;  // those that got a token since the last plan
};

class SchedulerProperty : public testing::TestWithParam<std::tuple<int, DraftMethod>> {
protected:
    static Coverage run_workloads(int workloads, bool has_groups) {
        const auto [depth, method] = GetParam();
        Coverage coverage;
        for (int seed = 0; seed < workloads && !HasFailure(); ++seed) {
            SCOPED_TRACE(testing::Message() << "seed " << seed);
            Workload(seed, depth, method, has_groups, coverage).run();
        }
        return coverage;
    }
};

TEST_P(SchedulerProperty, EveryRequestGetsTheAnswerItWouldGetAlone) {
    const auto [depth, method] = GetParam();
    Coverage coverage = run_workloads(kWorkloads, /*has_groups=*/false);

    EXPECT_GT(coverage.preemptions, kWorkloads);
    EXPECT_GT(coverage.cache_hits, kWorkloads);
    EXPECT_EQ(coverage.pending_rows > 0, depth > 1);
    EXPECT_EQ(coverage.late_masks > 0, depth > 1);
    EXPECT_EQ(coverage.missed_masks > kWorkloads, depth > 1);
    EXPECT_GT(coverage.shared_chunks, kWorkloads);
    EXPECT_EQ(coverage.unsure_places > kWorkloads, depth > 1 && method == DraftMethod::mtp);
    EXPECT_EQ(coverage.replays > kWorkloads, method == DraftMethod::mtp);
    EXPECT_EQ(coverage.late_mtp_entries > 0, method == DraftMethod::mtp);
    EXPECT_EQ(coverage.drafts.accepted[1] > 0, method != DraftMethod::none);
    for (const Finish finish : {Finish::stop, Finish::length, Finish::cancelled, Finish::error}) {
        EXPECT_GT(coverage.finishes[finish], kWorkloads);
    }
}

TEST_P(SchedulerProperty, AndSoItDoesWithWindowsStatesAndAHostTier) {
    const auto [depth, method] = GetParam();
    Coverage coverage = run_workloads(kWorkloadsWithGroups, /*has_groups=*/true);

    for (const std::int64_t count : std::initializer_list<std::int64_t>{
             coverage.preemptions, coverage.cache_hits, coverage.resumed_states,
             coverage.restored_pages, coverage.restored_points, coverage.finishes[Finish::error],
             coverage.finishes[Finish::cancelled]}) {
        EXPECT_GT(count, kWorkloadsWithGroups / 2);
    }
    const bool mtp = method == DraftMethod::mtp;
    EXPECT_EQ(coverage.late_masks > kWorkloadsWithGroups, depth > 1);
    EXPECT_EQ(coverage.missed_masks > kWorkloadsWithGroups, depth > 1);
    EXPECT_EQ(coverage.unsure_snapshots > 0, depth > 1 && mtp);
    EXPECT_EQ(coverage.replays > kWorkloadsWithGroups, mtp);
    EXPECT_EQ(coverage.drafts.accepted[1] > 0, method != DraftMethod::none);

    // A row whose masks are late has no n-gram drafts.
    EXPECT_EQ(coverage.full_rings > 0, depth == 1 || method != DraftMethod::ngram);
}

INSTANTIATE_TEST_SUITE_P(StepsInFlight, SchedulerProperty,
                         testing::Combine(testing::Values(1, 2, 3),
                                          testing::Values(DraftMethod::none, DraftMethod::mtp,
                                                          DraftMethod::ngram)));

}  // namespace
}  // namespace halfbyte
