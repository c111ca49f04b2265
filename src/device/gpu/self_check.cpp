#include "device/gpu/self_check.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "device/gpu/sampling_check.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {
namespace {

constexpr int kSummedWidth = 1024;

/// Few rows take one round, and more take two. Each slot of the mailboxes is used more than once.
void check_direct_sums(Backend& backend, int rank, int ranks) {
    constexpr int kMostRows = 19;
    const Floats part = backend.allocate_activations(kMostRows, kSummedWidth);
    const Floats total = backend.allocate<float>(kMostRows, kSummedWidth);
    for (const int rows : {3, kMostRows, 2, 1}) {
        // So small that BF16 holds their sums.
        const auto value_of = [&](int sender, int i) { return (i * (sender + 1) + rows) % 13; };
        std::vector<float> own(std::size_t{kSummedWidth} * rows);
        std::vector<float> wanted(own.size());
        for (int i = 0; i < std::ssize(own); ++i) {
            own[i] = static_cast<float>(value_of(rank, i));
            for (int sender = 0; sender < ranks; ++sender) {
                wanted[i] += static_cast<float>(value_of(sender, i));
            }
        }

        const Floats sent = backend.upload(own, part);
        backend.run(op::Sum{{&sent, 1}, total.first_rows(rows), {0, ranks}});
        if (backend.download(total.first_rows(rows)) != wanted) {
            fail(
                "the GPUs fail their self-check, so they serve nothing. Rank {} gets a wrong sum "
                "of {} rows from the kernel reduce_norm",
                rank, rows);
        }
    }
}

}  // namespace

SelfCheck::SelfCheck(GpuBackend& backend) : backend_(backend) {
    backend.reserve(kCaseLimits);
    backend.choices().on_untuned = [this](const OpShape& shape) { shapes_.insert(shape); };
}

SelfCheck::Verdict SelfCheck::check(const OpCase& op_case) {
    Verdict verdict = {.error = kNan,
                       .tolerance = std::max(op_case.tolerance, op_case.narrowed_tolerance)};
    std::optional<std::string> fault;
    shapes_.clear();
    backend_.choices().clear();
    try {
        fault = find_fault(op_case, verdict);
    } catch (const Error& error) {
        fault = error.what();
    }
    if (fault) {
        verdict.failure = fmt::format("{} in \"{}\": {}", suspect_kernels(), op_case.name, *fault);
    }
    return verdict;
}

std::optional<std::string> SelfCheck::find_fault(const OpCase& op_case, Verdict& verdict) {
    const int rows = op_case.rows;
    const std::vector<float> wanted =
        op_case.prepare(*make_reference_backend(backend_.activations()))(0, rows);
    const RunRows run = op_case.prepare(backend_);
    const std::vector<float> got = run(0, rows);
    verdict.error = relative_error(got, wanted);
    if (auto fault = excess_error(verdict.error, verdict.tolerance)) {
        return fault;
    }
    pass_kernels();

    if (!ends_with_bits(got, run(rows - 1, 1))) {
        return "a row alone has other bits than in company";
    }
    pass_kernels();

    for (int tiling = 1; !op_case.large && choose_tiling(tiling, rows); ++tiling) {
        if (!ends_with_bits(got, run(0, rows))) {
            return "a tiling gives other bits than the default";
        }
        pass_kernels();
    }
    return std::nullopt;
}

void SelfCheck::check_all() {
    for (const OpCase& op_case : op_cases()) {
        const auto failure = op_case.large ? std::nullopt : check(op_case).failure;
        if (failure) {
            const bool scaled = failure->find("mxfp4_by") != std::string::npos;
            fail("the GPU fails its self-check, so it serves nothing. Kernel {}. {}", *failure,
                 scaled ? "--activation-dtype bf16 does without that kernel"
                        : "`halfbyte selftest` shows every case");
        }
    }
}

bool SelfCheck::choose_tiling(int tiling, int rows) {
    bool some_have_it = false;
    for (const OpShape& shape : shapes_) {
        const bool has_it = tiling < std::ssize(backend_.variants(shape, rows));
        backend_.choices().set(shape, bucket_of(rows), has_it ? tiling : 0);
        some_have_it |= has_it;
    }
    return some_have_it;
}

void SelfCheck::pass_kernels() {
    passed_ |= std::exchange(backend_.device().counts().kernels, {});
}

std::string SelfCheck::suspect_kernels() {
    const gpu::KernelSet launched = std::exchange(backend_.device().counts().kernels, {});
    const gpu::KernelSet unproven = launched & ~passed_;
    return gpu::any_of_kernels(unproven.any() ? unproven : launched);
}

void check_links(GpuBackend& backend, Communicator& communicator, int rank, int ranks) {
    constexpr int kWidth = 4096;
    constexpr int kRounds = 3;  // The same memory each time, so that a stale cache shows.
    const Floats source = backend.allocate<float>(1, kWidth);
    const Floats sent = backend.allocate<float>(1, kWidth);
    const Floats arrived = backend.allocate<float>(ranks, kWidth);
    communicator.reserve(std::size_t{kWidth} * ranks);
    const auto values_of = [&](int sender, int round) {
        std::vector<float> values(kWidth);
        std::iota(values.begin(), values.end(), static_cast<float>(round * ranks + sender));
        return values;
    };

    for (int round = 0; round < kRounds; ++round) {
        backend.upload(values_of(rank, round), source);
        backend.run(op::Sum{{&source, 1}, sent});

        const std::vector<Floats> outgoing(ranks, sent);
        std::vector<Floats> incoming = outgoing;
        communicator.exchange(outgoing, incoming, [&] {
            for (int peer = 0; peer < ranks; ++peer) {
                backend.run(op::Sum{{&incoming[peer], 1}, arrived.row_range(peer, 1)});
            }
        });
        for (int peer = 0; peer < ranks; ++peer) {
            if (backend.download(arrived.row_range(peer, 1)) != values_of(peer, round)) {
                fail(
                    "the GPUs fail their self-check, so they serve nothing. Rank {} does not read "
                    "what rank {} has written",
                    rank, peer);
            }
        }
    }
    if (communicator.is_direct(sizeof(std::uint16_t) * kSummedWidth)) {
        check_direct_sums(backend, rank, ranks);
        check_sliced_sampling(backend, rank, ranks);
    }
}

}  // namespace halfbyte
