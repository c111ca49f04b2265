#include "toolkit/quantize/steps.h"

#include "base/error.h"

namespace halfbyte {
namespace {

// Saving waits for the disk. This is also about what a kill costs.
constexpr std::chrono::seconds kSaveInterval{2};

}  // namespace

bool Steps::take(const std::string& tensor, const std::function<void()>& work) {
    if (next_++ < output_.saved_steps() || output_.take_kept(tensor)) {
        return false;
    }
    work();

    if (should_stop_ && should_stop_()) {
        save();
        fail("interrupted; the same command carries on from here");
    }
    if (Clock::now() - last_saved_ >= kSaveInterval) {
        save();
    }
    return true;
}

void Steps::save() {
    output_.save(std::max(next_, output_.saved_steps()));
    last_saved_ = Clock::now();
}

}  // namespace halfbyte
