#include <filesystem>

#include "device/gpu/called_alike.h"
#include "device/gpu/vendors/collectives.h"

#ifdef HALFBYTE_CUDA_FOLDER
#include <cuda.h>
#if __has_include(<nccl.h>)
#define HALFBYTE_HAS_NCCL
#include <nccl.h>
#endif
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace halfbyte::gpu {
namespace {

#define HALFBYTE_EXPECT_CUDA(field, Type, hip, cuda) HALFBYTE_EXPECT(field, Type, cuda)

TEST(VendorHeaders, Cuda) {
#ifdef HALFBYTE_CUDA_FOLDER
    HALFBYTE_COMMON_CALLS(HALFBYTE_EXPECT_CUDA)
    HALFBYTE_CUDA_CALLS(HALFBYTE_EXPECT)
    EXPECT_EQ(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
    EXPECT_EQ(kUntimedEvent, CU_EVENT_DISABLE_TIMING);
    EXPECT_EQ(kCaptureOnThisThread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    EXPECT_EQ(kPeerAlreadyReached, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    EXPECT_EQ(kCudaComputeUnits, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    EXPECT_EQ(kCudaSharedBytesOfBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    EXPECT_EQ(kCudaMostSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    EXPECT_EQ(kCudaStartsEarly, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    EXPECT_EQ(sizeof(CudaLaunchAttribute), sizeof(CUlaunchAttribute));
    EXPECT_EQ(offsetof(CudaLaunchAttribute, value), offsetof(CUlaunchAttribute, value));
    EXPECT_EQ(offsetof(CudaLaunch, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
    EXPECT_EQ(offsetof(CudaLaunch, attribute_count), offsetof(CUlaunchConfig, numAttrs));

    constexpr const char* kStub = HALFBYTE_CUDA_FOLDER "/lib64/stubs/libcuda.so";
    if (std::filesystem::exists(kStub)) {
        EXPECT_NO_THROW(load_api(Vendor::cuda, {"the toolkit's stub", {kStub}}));
    }
#else
    GTEST_SKIP() << "CUDA's header is not installed";
#endif
}

TEST(VendorHeaders, Nccl) {
#ifdef HALFBYTE_HAS_NCCL
    HALFBYTE_COLLECTIVE_CALLS(HALFBYTE_EXPECT)
    EXPECT_EQ(kCollectiveFloat, ncclFloat32);
#else
    GTEST_SKIP() << "NCCL's header is not installed";
#endif
}

}  // namespace
}  // namespace halfbyte::gpu
