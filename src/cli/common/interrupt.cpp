#include "cli/common/interrupt.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace halfbyte {
namespace {

// These are among the few things that a signal handler may touch.
std::atomic<bool> signal_arrived;
sem_t arrivals;

void restore_defaults() {
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
}

extern "C" void note_arrival(int /*signal*/) {
    restore_defaults();
    signal_arrived = true;
    sem_post(&arrivals);
}

}  // namespace

Interrupt::Interrupt(Signals signals) {
    signal_arrived = false;
    sem_init(&arrivals, 0, 0);

    struct sigaction action = {};
    action.sa_handler = note_arrival;
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    if (signals == Signals::keyboard_and_termination) {
        sigaction(SIGTERM, &action, nullptr);
    }
}

Interrupt::~Interrupt() {
    restore_defaults();
}

bool Interrupt::arrived() {
    return signal_arrived;
}

bool Interrupt::wait_for(std::chrono::milliseconds time) const {
    using namespace std::chrono;
    const nanoseconds end = steady_clock::now().time_since_epoch() + time;
    const timespec deadline = {floor<seconds>(end).count(), (end % seconds(1)).count()};
    if (sem_clockwait(&arrivals, CLOCK_MONOTONIC, &deadline) == 0) {
        sem_post(&arrivals);
    }
    return arrived();
}

}  // namespace halfbyte
