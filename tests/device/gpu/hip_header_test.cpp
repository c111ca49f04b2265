#include "device/gpu/called_alike.h"
#include "device/gpu/vendors/api.h"

#if __has_include(<hip/hip_runtime_api.h>)
#define HALFBYTE_HAS_HIP
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
// NOLINTEND(bugprone-reserved-identifier)
#include <hip/hip_runtime_api.h>
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace halfbyte::gpu {
namespace {

#define HALFBYTE_EXPECT_HIP(field, Type, hip, cuda) HALFBYTE_EXPECT(field, Type, hip)

TEST(VendorHeaders, Hip) {
#ifdef HALFBYTE_HAS_HIP
    HALFBYTE_COMMON_CALLS(HALFBYTE_EXPECT_HIP)
    HALFBYTE_HIP_CALLS(HALFBYTE_EXPECT)
    EXPECT_EQ(kNonBlockingStream, hipStreamNonBlocking);
    EXPECT_EQ(kUntimedEvent, hipEventDisableTiming);
    EXPECT_EQ(kCaptureOnThisThread, hipStreamCaptureModeThreadLocal);
    EXPECT_EQ(kPeerAlreadyReached, hipErrorPeerAccessAlreadyEnabled);
    EXPECT_EQ(kHipComputeUnits, hipDeviceAttributeMultiprocessorCount);
    EXPECT_EQ(kHipFineGrained, hipDeviceMallocFinegrained);
    EXPECT_NO_THROW(
        load_api(Vendor::hip, {"HIP", {"libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"}}));
#else
    GTEST_SKIP() << "HIP's header is not installed";
#endif
}

}  // namespace
}  // namespace halfbyte::gpu
