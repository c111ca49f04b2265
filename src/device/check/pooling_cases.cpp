// Pooled entries, and the lists of keys that attention reads them by.

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

/// Rows that see so many keys, in scattered pages. The second is read-only.
Batch batch_of_keys(Backend& backend, CaseInputs& make, std::vector<std::int32_t> keys,
                    int first_key, int page_size) {
    const int pages = (first_key + std::ranges::max(keys) - 1) / page_size + 1;
    Batch batch =
        make.batch(std::vector<std::int32_t>(keys.size(), (pages - 1) * CaseInputs::kPageSize));
    for (std::int32_t& position : keys) {
        position += first_key - 1;
    }
    std::vector<std::int32_t> read_only(keys.size());
    read_only[1] = 1;

    batch.positions = backend.constant(keys, 1);
    batch.page_size = page_size;
    batch.first_key = first_key;
    batch.read_only = backend.constant(read_only, 1);
    return batch;
}

/// For rows that finish an entry, the first among them, and for rows that do not.
std::vector<std::int32_t> keys_around_entries(int ratio) {
    return {1, 2 * ratio, ratio, 2 * ratio + 1, 2 * ratio, 5 * ratio};
}

std::vector<float> whole_numbers(Backend& backend, const Ints& tensor) {
    const std::vector<std::int32_t> numbers = backend.download(tensor);
    return {numbers.begin(), numbers.end()};
}

OpCase locate_entries_case(int ratio, int first_key) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const Batch batch =
            batch_of_keys(backend, make, keys_around_entries(ratio), first_key, ratio);
        const Ints results = backend.allocate<std::int32_t>(count, 3);
        backend.run(op::LocateEntries{batch.row_range(first, count), ratio, results.columns(0, 1),
                                      results.columns(1, 1), results.columns(2, 1)});
        return whole_numbers(backend, results);
    };
    return small_case(fmt::format("locate entries of {} from key {}", ratio, first_key), 0, run);
}

OpCase pool_case(int ratio, int heads, int width, int first_key, bool rounds) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch batch =
            batch_of_keys(backend, make, keys_around_entries(ratio), first_key, 2 * ratio);
        const auto cache = [&](float size) {
            const int slots = (batch.page_tables.rows - 1) * batch.page_size;
            std::vector<std::uint16_t> codes;
            for (const float value : backend.download(make.floats(slots, heads * width, size))) {
                codes.push_back(to_bf16(value));
            }
            return Cache{backend.constant(codes, width).memory, {CacheFormat::bf16, heads, width}};
        };
        // Some gates are so large that their exponentials would overflow.
        const op::Pool all = {batch, cache(1), cache(rounds ? 200 : 3),
                              make.floats(ratio, heads * width)};

        return [=, &backend](int first, int count) {
            op::Pool args = all;
            args.batch = batch.row_range(first, count);
            args.output = backend.upload(std::vector<float>(count * width, kNan),
                                         rounds ? backend.allocate_activations(count, width)
                                                : backend.allocate<float>(count, width));
            backend.run(args);
            return backend.download(args.output);
        };
    };
    return {fmt::format("pool {} tokens of {}x{} from key {}", ratio, heads, width, first_key),
            kSmallCaseRows, rounds ? kBf16Error : kFloatError, false, prepare};
}

struct KeyListing {
    int ratio = 0;
    int selected = 0;  // with none, all entries
    int window = 0;    // with none, the entries expand
    int first_key = 0;
    int most_entries = 0;
};

OpCase list_keys_case(const KeyListing& listing) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const auto [ratio, selected, window, first_key, most_entries] = listing;
        std::vector<std::int32_t> keys = keys_around_entries(ratio);
        keys.back() = (most_entries + 1) * ratio - 1;

        std::vector<std::int32_t> entries;
        for (const int seen : keys) {
            for (const int earlier : make.choose(selected, seen / ratio)) {
                entries.push_back(first_entry(first_key, ratio) + earlier);
            }
        }
        const auto batch = [&](int page_size) {
            return batch_of_keys(backend, make, keys, first_key, page_size).row_range(first, count);
        };
        const int width = window > 0 ? (selected > 0 ? selected : most_entries) + window
                                     : (selected + 1) * ratio - 1;
        const Ints results = backend.allocate<std::int32_t>(count, 1 + width);
        backend.run(op::ListKeys{
            .batch = batch(2 * ratio),
            .ratio = ratio,
            .selected =
                selected > 0 ? backend.constant(entries, selected).row_range(first, count) : Ints{},
            .expands = window == 0,
            .first_entry_slot = 1000,
            .recent = batch(ratio + 3),
            .window = window,
            .slots = results.columns(1, width),
            .counts = results.columns(0, 1)});
        return whole_numbers(backend, results);
    };
    return small_case(
        fmt::format("list keys: {} selected entries of {}, window {}, from key {}",
                    listing.selected, listing.ratio, listing.window, listing.first_key),
        0, run);
}

}  // namespace

std::vector<OpCase> pooling_cases() {
    return {
        locate_entries_case(4, 0),
        locate_entries_case(3, 1),
        pool_case(4, 2, 512, 0, false),
        pool_case(4, 2, 128, 1, true),
        pool_case(3, 1, 32, 1, false),
        pool_case(128, 1, 96, 0, false),
        list_keys_case({.ratio = 4, .selected = 1024, .window = 128, .most_entries = 1500}),
        list_keys_case({.ratio = 4, .selected = 3, .window = 5, .first_key = 1, .most_entries = 9}),
        list_keys_case({.ratio = 128, .window = 128, .first_key = 1, .most_entries = 8192}),
        list_keys_case({.ratio = 4, .selected = 512, .first_key = 1, .most_entries = 700}),
    };
}

}  // namespace halfbyte
