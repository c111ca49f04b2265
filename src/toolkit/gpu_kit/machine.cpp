#include "toolkit/gpu_kit/machine.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/system.h"
#include "device/gpu/vendors/vendor_driver.h"
#include "runtime/loading/devices.h"

namespace halfbyte::kit {
namespace {

// Enough to rehearse what needs two.
constexpr int kEmulatedGpus = 2;

std::string library_of(const gpu::VendorApi& api) {
    Dl_info library = {};
    dladdr(reinterpret_cast<void*>(api.init), &library);
    return std::filesystem::weakly_canonical(library.dli_fname);
}

Gpus real_gpus(gpu::Vendor vendor) {
    const gpu::VendorApi api = gpu::load_api(vendor);
    const gpu::DeviceInfo first = gpu::find_device(api, 0);
    return {.flag = vendor == gpu::Vendor::hip ? "hip" : "cuda",
            .name = first.name,
            .chip = std::string(name_of(first.chip)),
            .count = gpu::count_devices(api),
            .driver = library_of(api)};
}

}  // namespace

Gpus find_gpus(const ModelOptions& options) {
    const Device device = chosen_device(options);
    if (device == Device::hip || device == Device::cuda) {
        return real_gpus(device == Device::hip ? gpu::Vendor::hip : gpu::Vendor::cuda);
    }
    if (!is_gpu(device)) {
        fail(
            "the kit needs a GPU, and has none. --device cuda or hip tells why none was found, and "
            "--device emulated-sm_90 rehearses without one");
    }
    const std::string chip(name_of(open_gpu(options)->device().info().chip));
    return {.flag = "emulated-" + chip,
            .name = chip,
            .chip = chip,
            .count = kEmulatedGpus,
            .emulated = true,
            .driver = "none"};
}

Json describe_host(const Gpus& gpus) {
    utsname system = {};
    uname(&system);
    return {
        {"name", system.nodename},         {"cpu", cpu_name()},
        {"cores", available_cores()},      {"kernel", system.release},
        {"glibc", gnu_get_libc_version()}, {"gpus", gpus.count},
        {"driver", gpus.driver},           {"halfbyte", HALFBYTE_VERSION},
    };
}

}  // namespace halfbyte::kit
