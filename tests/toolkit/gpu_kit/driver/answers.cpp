// A stand-in for both vendors' drivers. It reports one GPU, and refusals.cpp does all the rest.

#include <cstdio>

// NOLINTBEGIN(readability-identifier-naming): the vendors' names
extern "C" {

int cuInit(unsigned /*flags*/) {
    return 0;
}

int cuDeviceGetCount(int* count) {
    *count = 1;
    return 0;
}

int cuDeviceGet(int* device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
    std::snprintf(name, size, "Stand-in GPU");
    return 0;
}

int cuDeviceComputeCapability(int* major, int* minor, int /*device*/) {
    *major = 9;
    *minor = 5;
    return 0;
}

int cuDeviceGetAttribute(int* value, int /*attribute*/, int /*device*/) {
    *value = 1;
    return 0;
}

[[gnu::alias("cuInit")]] int hipInit(unsigned);
[[gnu::alias("cuDeviceGetCount")]] int hipGetDeviceCount(int*);
[[gnu::alias("cuDeviceGet")]] int hipDeviceGet(int*, int);
[[gnu::alias("cuDeviceGetName")]] int hipDeviceGetName(char*, int, int);
[[gnu::alias("cuDeviceComputeCapability")]] int hipDeviceComputeCapability(int*, int*, int);
[[gnu::alias("cuDeviceGetAttribute")]] int hipDeviceGetAttribute(int*, int, int);

const char* hipGetErrorString(int /*error*/) {
    return "the stand-in runs nothing";
}

int cuGetErrorString(int error, const char** text) {
    *text = hipGetErrorString(error);
    return 0;
}
}
// NOLINTEND(readability-identifier-naming)
