#include "toolkit/quantize/run_settings.h"

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "base/fingerprint.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

class Digest {
public:
    template <class... Parts>
    void add(const Parts&... parts) {
        ((hash_ = hash_text(fmt::format("{} ", parts), hash_)), ...);
    }

    std::string text() const { return fmt::format("{:016x}", hash_); }

private:
    std::uint64_t hash_ = kHashOfNothing;
};

}  // namespace

std::string digest_of_input(const fs::path& folder, const Checkpoint& checkpoint) {
    Digest digest;
    const WeightsFile* last_file = nullptr;
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        digest.add(tensor.name, tensor.dtype, tensor.offset, tensor.bytes);
        if (std::exchange(last_file, tensor.file.get()) != tensor.file.get()) {
            digest.add(fs::last_write_time(tensor.file->path()).time_since_epoch().count());
        }
    }
    digest.add(read_text_file(folder / "config.json"));
    return digest.text();
}

std::string digest_of_formats(const QuantizationPlan& plan) {
    Digest digest;
    for (const PlannedMatrix& matrix : plan.matrices) {
        digest.add(name_of(matrix.shape.format));
    }
    if (plan.matrices.front().scale_suffix != kQuarkScaleSuffix) {
        digest.add("not Quark's layout");
    }
    for (const PlannedMatrix& matrix : plan.widened_extras) {
        digest.add(matrix.spec.name);
    }
    return digest.text();
}

std::string digest_of_text(const CalibrationText& text) {
    Digest digest;
    for (const std::vector<TokenId>& sequence : text) {
        digest.add(sequence.size());
        std::ranges::for_each(sequence, [&](TokenId token) { digest.add(token); });
    }
    return text.empty() ? "none" : digest.text();
}

}  // namespace halfbyte
