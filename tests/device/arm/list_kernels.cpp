#include <cstdio>

#include "device/cpu/kernels.h"

int main() {
    for (const halfbyte::Kernels* kernels : halfbyte::usable_kernels()) {
        std::printf("%s ", kernels->name);
    }
    std::puts("");
}
