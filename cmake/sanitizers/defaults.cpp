// Built into every program, since the tests start some with an empty environment.

#include <cstdlib>

// The status is one that no test expects. A test may ask for more memory than there is.
extern "C" const char* __asan_default_options() {
    return "exitcode=99:allocator_may_return_null=1";
}

extern "C" const char* __ubsan_default_options() {
    return "exitcode=99:print_stacktrace=1";
}

// Open MPI leaks from plug-ins that it has unloaded by then, so no suppression can name them.
extern "C" int __lsan_is_turned_off() {
    return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ? 1 : 0;
}
