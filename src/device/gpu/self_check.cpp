#include "device/gpu/self_check.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "device/gpu/sampling_check.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {
namespace {

constexpr int kSummedWidth = 1024;

// More than a product's case uses.
constexpr std::size_t kWipedBytes = std::size_t{1} << 20;

std::vector<std::size_t> members_of(const gpu::KernelSet& kernels) {
    std::vector<std::size_t> members;
    for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
        if (kernels[kernel]) {
            members.push_back(kernel);
        }
    }
    return members;
}

/// A block that writes an MX format needs whole blocks of it, and as many outputs for their gates.
bool can_replace(const gpu::Tile& tile, const gpu::Tile& wrong) {
    return wrong.reader != gpu::Reader::none && tile.reader == wrong.reader &&
           tile.routes == wrong.routes &&
           (tile.routes || tile.outputs % std::gcd(wrong.outputs, 2 * kMxBlock) == 0);
}

[[noreturn]] void refuse_to_serve(const std::string& failure) {
    const bool scaled = failure.find("mxfp4_by") != std::string::npos;
    fail("the GPU fails its self-check, so it serves nothing. Kernel {}. {}", failure,
         scaled ? "--activation-dtype bf16 does without that kernel"
                : "`halfbyte selftest` shows every case");
}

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
    passed_in_case_.reset();
    backend_.choices().clear();
    try {
        fault = find_fault(op_case, verdict);
    } catch (const Error& error) {
        fault = error.what();
    }
    if (fault) {
        const gpu::KernelSet last = std::exchange(backend_.device().counts().kernels, {});
        const gpu::KernelSet unproven = last & ~passed_;
        verdict.suspects = unproven.any() ? unproven : last;
        verdict.launched = last | passed_in_case_;
        verdict.failure = fmt::format("{} in \"{}\": {}", gpu::any_of_kernels(verdict.suspects),
                                      op_case.name, *fault);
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
        // In new memory, or a kernel that writes nothing would pass on the last one's results.
        wipe_workspace();
        if (!ends_with_bits(got, op_case.prepare(backend_)(0, rows))) {
            return "a tiling gives other bits than the default";
        }
        pass_kernels();
    }
    return std::nullopt;
}

gpu::KernelSet SelfCheck::check_all(const std::vector<OpCase>& cases) {
    std::map<std::size_t, std::string> failed_cases;  // of each barred kernel

    // Other kernels take over the cases that have passed, so all must pass in one round.
    for (bool has_barred = true; std::exchange(has_barred, false);) {
        for (const OpCase& op_case : cases) {
            const Verdict verdict = op_case.large ? Verdict{} : check(op_case);
            if (!verdict.failure) {
                continue;
            }
            if (!bar_culprits(op_case, verdict)) {
                refuse_to_serve(*verdict.failure);
            }
            for (const std::size_t kernel : members_of(barred_)) {
                failed_cases.try_emplace(kernel, op_case.name);
            }
            has_barred = true;
        }
    }

    for (const auto& [kernel, case_name] : failed_cases) {
        const gpu::KernelSet sound = replacements_for(kernel) & passed_;
        const std::string_view name = gpu::kKernels[kernel].name;
        if (sound.none()) {
            refuse_to_serve(fmt::format("{} in \"{}\": none can replace it", name, case_name));
        }
        log_warning(
            "Self-check: on GPU {} the kernel {} is WRONG in \"{}\". {} replaces it, with the same "
            "bits but maybe slower. `halfbyte selftest` shows every case",
            backend_.device().info().ordinal, name, case_name, gpu::any_of_kernels(sound));
    }
    return barred_;
}

bool SelfCheck::bar_culprits(const OpCase& op_case, Verdict verdict) {
    const gpu::KernelSet before = barred_;
    while (verdict.failure) {
        // One that has passed elsewhere may be wrong here, or have set the wrong bits to compare
        // with.
        std::vector<std::size_t> kernels = members_of(verdict.launched & ~barred_);
        std::erase_if(kernels, [&](std::size_t kernel) { return replacements_for(kernel).none(); });
        std::ranges::stable_partition(kernels,
                                      [&](auto one) { return verdict.suspects.test(one); });
        if (kernels.empty()) {
            return false;
        }

        // If no single one is to blame, the likeliest goes, and then the next is looked for.
        const gpu::KernelSet so_far = barred_;
        const auto check_barring = [&](std::size_t kernel) {
            return check_without(gpu::KernelSet(so_far).set(kernel), op_case);
        };
        const auto culprit = std::ranges::find_if(
            kernels, [&](std::size_t kernel) { return !check_barring(kernel).failure; });
        verdict = culprit != kernels.end() ? Verdict{} : check_barring(kernels.front());
    }

    // Some may only have been launched along with a wrong one.
    for (const std::size_t kernel : members_of(barred_ & ~before)) {
        const gpu::KernelSet with_it = barred_;
        if (check_without(gpu::KernelSet(with_it).reset(kernel), op_case).failure) {
            set_barred(with_it);
        }
    }

    // A fault that does not come again has no culprit, and the device is not to be trusted.
    return barred_ != before;
}

SelfCheck::Verdict SelfCheck::check_without(const gpu::KernelSet& barred, const OpCase& op_case) {
    set_barred(barred);
    wipe_workspace();
    return check(op_case);
}

void SelfCheck::set_barred(const gpu::KernelSet& kernels) {
    barred_ = kernels;
    backend_.multiplier().bar(kernels);
}

gpu::KernelSet SelfCheck::replacements_for(std::size_t kernel) const {
    const gpu::DeviceInfo& device = backend_.device().info();
    const auto tile_of = [&](std::size_t one) {
        return traits_of(device.chip, static_cast<gpu::Kernel>(one)).tile;
    };

    gpu::KernelSet others = ~barred_;
    others.reset(kernel);
    for (const std::size_t other : members_of(others)) {
        others[other] = can_run(device, static_cast<gpu::Kernel>(other)) &&
                        can_replace(tile_of(other), tile_of(kernel));
    }
    return others;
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
    passed_in_case_ |= std::exchange(backend_.device().counts().kernels, {});
    passed_ |= passed_in_case_;
}

void SelfCheck::wipe_workspace() {
    static const std::vector<std::byte> zeros(kWipedBytes);
    gpu::Device& device = backend_.device();
    device.upload(zeros, device.workspace().take<std::byte>(zeros.size()));
}

std::unique_ptr<GpuBackend> open_after_self_check(FunctionRef<std::unique_ptr<GpuBackend>()> open,
                                                  const std::vector<OpCase>& cases) {
    const gpu::KernelSet wrong = SelfCheck(*open()).check_all(cases);
    std::unique_ptr<GpuBackend> backend = open();
    backend->multiplier().bar(wrong);
    return backend;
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
