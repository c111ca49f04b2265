// Built into every program, since the tests start some with an empty environment.

// The status is one that no test expects. A test may ask for more memory than there is.
extern "C" const char* __asan_default_options() {
    return "exitcode=99:allocator_may_return_null=1";
}

extern "C" const char* __ubsan_default_options() {
    return "exitcode=99:print_stacktrace=1";
}
